# One folder with all that a guest needs. Static, so that a program is a whole container image. Each
# has a build ID of its own, so that none can be named from another.
set(known_work ${CMAKE_CURRENT_BINARY_DIR}/known_work)
function(add_known_work name build_id)
  add_executable(known_${name} programs/known_work.c)
  target_compile_options(known_${name} PRIVATE -Wall -Wextra)
  target_link_options(known_${name} PRIVATE -static -Wl,--build-id=${build_id} ${ARGN})
  set_target_properties(known_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${known_work})
endfunction()
add_known_work(work 0x1111111111111111)
add_known_work(short 0x2222222222222222)
add_known_work(stripped 0x3333333333333333 -s)
add_known_work(debug 0x3333333333333333)
foreach(file IN ITEMS queries.toml run.sh)
  configure_file(programs/${file} ${known_work}/${file} COPYONLY)
endforeach()

add_library(bpfsamp_test_deploy OBJECT known_work.cpp ../serve/http.cpp)
target_compile_options(bpfsamp_test_deploy PRIVATE -O0)
target_link_libraries(bpfsamp_test_deploy PUBLIC bpfsamp_test_guest)
add_dependencies(bpfsamp_test_deploy bpfsamp known_work known_short known_stripped known_debug)

# One process, because the tests share a boot.
add_executable(unit_test unit_test.cpp)
target_compile_options(unit_test PRIVATE -O0)
target_link_libraries(unit_test PRIVATE bpfsamp_test_deploy GTest::gmock_main)
add_test(NAME deploy.Unit COMMAND unit_test)
set_tests_properties(deploy.Unit PROPERTIES LABELS "deploy;guest" TIMEOUT 600 COST 50
  SKIP_REGULAR_EXPRESSION "SKIPPED")

add_subdirectory(rollout)
