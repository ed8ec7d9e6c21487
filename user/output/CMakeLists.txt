find_package(ZLIB REQUIRED)

bpfsamp_stage(output bpfsamp_profile ZLIB::ZLIB)
