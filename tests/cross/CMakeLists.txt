# Runs here and drives the guests of another architecture. Only `tools/test --cross` builds it.
add_executable(cross_test EXCLUDE_FROM_ALL ../stacks/chains.cpp ../stacks/stack_checks.cpp)
bpfsamp_use_folder_sources(cross_test)
target_compile_options(cross_test PRIVATE -O0)
target_link_libraries(cross_test PRIVATE bpfsamp_test_guest GTest::gmock_main)
