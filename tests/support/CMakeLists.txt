bpfsamp_stage(test_support bpfsamp_base GTest::gmock)
target_include_directories(bpfsamp_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(bpfsamp_test_support PRIVATE -O0)
set_source_files_properties(paths.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")
