bpfsamp_stage(test_guest bpfsamp_test_support absl::strings GTest::gmock)
target_compile_options(bpfsamp_test_guest PRIVATE -O0)
