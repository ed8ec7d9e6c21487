bpfsamp_stage(test_guest bpfsamp_test_support absl::strings)
target_compile_options(bpfsamp_test_guest PRIVATE -O0)
add_dependencies(bpfsamp_test_guest replay)
