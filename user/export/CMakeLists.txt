find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
# libcurl is loaded on first use, so only its headers are needed here.
bpfsamp_stage(export bpfsamp_formats ${PROMETHEUS_CORE})
