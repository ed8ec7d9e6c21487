find_package(nlohmann_json REQUIRED)
bpfsamp_stage(containers bpfsamp_base nlohmann_json::nlohmann_json)
