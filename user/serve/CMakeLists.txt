# libmicrohttpd is loaded on first use, so only its headers are needed here.
bpfsamp_stage(serve bpfsamp_export bpfsamp_render bpfsamp_report bpfsamp_sampler)
