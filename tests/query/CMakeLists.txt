find_package(PkgConfig REQUIRED)
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)
bpfsamp_test(query bpfsamp_query PkgConfig::libbpf)
