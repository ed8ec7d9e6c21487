# Only `tools/test --deploy` builds and runs it.
add_executable(rollout_test EXCLUDE_FROM_ALL)
bpfsamp_use_folder_sources(rollout_test)
target_compile_options(rollout_test PRIVATE -O0)
target_link_libraries(rollout_test PRIVATE bpfsamp_test_deploy GTest::gmock_main)
add_dependencies(rollout_test manual)
