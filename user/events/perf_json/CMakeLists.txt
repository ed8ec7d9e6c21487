# Apart from the rest, because the generator of the embedded tables needs it before they exist.
find_package(nlohmann_json REQUIRED)
bpfsamp_stage(perf_json bpfsamp_base nlohmann_json::nlohmann_json)
