# libcurl is loaded on first use, so only its headers are needed here.
bpfsamp_stage(export bpfsamp_formats bpfsamp_prometheus)
