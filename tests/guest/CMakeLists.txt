add_subdirectory(harness)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  add_subdirectory(pmu)
endif()

add_executable(guest_workload programs/workload.c)
set_target_properties(guest_workload PROPERTIES OUTPUT_NAME workload)
target_link_libraries(guest_workload PRIVATE bpfsamp_settings)
target_compile_options(guest_workload PRIVATE -O1 -fomit-frame-pointer)

# One process per kernel and not one per test, because the tests share a boot.
add_executable(guest_test)
bpfsamp_use_folder_sources(guest_test)
target_compile_options(guest_test PRIVATE -O0)
target_link_libraries(guest_test PRIVATE bpfsamp_test_guest GTest::gmock_main)
add_dependencies(guest_test bpfsamp calls_test guest_workload waiting_test)
add_test(NAME guest.Linux_6_1 COMMAND guest_test --gtest_filter=-*/6_12)
add_test(NAME guest.Linux_6_12 COMMAND guest_test --gtest_filter=*/6_12)
set_tests_properties(guest.Linux_6_1 guest.Linux_6_12 PROPERTIES
  LABELS guest TIMEOUT 900 COST 100 SKIP_REGULAR_EXPRESSION "no guest: ")
