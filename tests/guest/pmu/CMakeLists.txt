# At a fixed address, so that two runs can be compared.
add_executable(planted programs/planted.c)
target_link_libraries(planted PRIVATE bpfsamp_settings)
target_compile_options(planted PRIVATE -O1 -fno-pie -fomit-frame-pointer)
target_link_options(planted PRIVATE -no-pie -pthread)

add_executable(in_turn programs/in_turn.c)
target_link_libraries(in_turn PRIVATE bpfsamp_settings)
target_compile_options(in_turn PRIVATE -O1 -fomit-frame-pointer)

add_executable(sharing ${PROJECT_SOURCE_DIR}/tests/datatypes/programs/sharing.c)
target_compile_options(sharing PRIVATE -O2 -g)
target_link_options(sharing PRIVATE -pthread)

add_executable(pmu_test)
bpfsamp_use_folder_sources(pmu_test)
target_compile_options(pmu_test PRIVATE -O0)
target_link_libraries(pmu_test PRIVATE bpfsamp_test_guest GTest::gmock_main)
# serve loads it by name, so the guest does not get it by itself.
find_library(LIBMICROHTTPD libmicrohttpd.so.12 REQUIRED)
target_compile_definitions(pmu_test PRIVATE LIBMICROHTTPD="${LIBMICROHTTPD}")
add_dependencies(pmu_test bpfsamp movers planted in_turn sharing)

# pmu_tests(NAME LABEL FILTER [ADD_TEST_OPTION...]): one process, so that the tests share a boot.
function(pmu_tests name label filter)
  add_test(NAME ${label}.${name} ${ARGN} COMMAND pmu_test --gtest_filter=${filter})
  set_tests_properties(${label}.${name} PROPERTIES
    LABELS ${label} TIMEOUT 1800 COST 100 SKIP_REGULAR_EXPRESSION "no guest: ")
endfunction()

# The quick set.
pmu_tests(sapphirerapids guest
  "*.Loads*/sapphirerapids_6_12:*.Stores*/sapphirerapids_6_12:*Record*/sapphirerapids_6_12:*Scope*/sapphirerapids_6_12:*Topdown*/sapphirerapids_6_12")
pmu_tests(skid_and_groups guest
  "*Skids*/sapphirerapids_6_12:*OwnCallersOr*/sapphirerapids_6_12:*EveryEventOf*/sapphirerapids_6_12")
pmu_tests(alderlake guest "*TypeOfCore*/alderlake_6_1:*KernelsEntry*/alderlake_6_1")
pmu_tests(zen4 guest "*LoadsHave*/zen4_6_1:*StatScales*/zen4_6_1:*VirtualMachine*/zen4_6_1:*Verify*/zen4_6_1")

# The whole matrix, for tools/test --hardware.
foreach(cpu IN ITEMS nehalem skylake icelake sapphirerapids alderlake zen4)
  foreach(kernel IN ITEMS 6_1 6_12 7_3)
    pmu_tests(${cpu}_${kernel} hardware "*/${cpu}_${kernel}" CONFIGURATIONS matrix)
  endforeach()
endforeach()
pmu_tests(pantherlake_7_3 hardware "*/pantherlake_7_3" CONFIGURATIONS matrix)
pmu_tests(lies hardware "*/OnLyingPmu.*" CONFIGURATIONS matrix)
