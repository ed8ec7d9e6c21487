find_package(ZLIB REQUIRED)
bpfsamp_stage(formats bpfsamp_profile ZLIB::ZLIB)
