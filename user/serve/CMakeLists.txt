# libmicrohttpd and libcurl are loaded on first use, so only their headers are needed here.
bpfsamp_stage(serve bpfsamp_sampler bpfsamp_output)
