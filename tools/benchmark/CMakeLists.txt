if(NOT BPFSAMP_TESTS OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()  # The spinner reads x86's time-stamp counter.
endif()

foreach(frames IN ITEMS no-omit omit)
  add_executable(spinner-${frames} spinner.c)
  target_compile_options(spinner-${frames} PRIVATE -O2 -f${frames}-frame-pointer -Wall -Wextra)
endforeach()

add_executable(switcher switcher.c)
target_compile_options(switcher PRIVATE -O2 -fno-omit-frame-pointer -Wall -Wextra)
target_link_libraries(switcher PRIVATE Threads::Threads)

add_executable(empty-profiler empty_profiler.cpp)
target_link_libraries(empty-profiler PRIVATE bpfsamp_base bpf)

add_executable(benchmark benchmark.cpp bpf_usage.cpp counting.cpp history.cpp measure.cpp profilers.cpp
                         server.cpp reports.cpp scripts.cpp sizes.cpp targets.cpp waits.cpp workloads.cpp)
set_target_properties(benchmark PROPERTIES UNITY_BUILD ${BPFSAMP_UNITY})
target_compile_options(benchmark PRIVATE -O0)
target_link_libraries(benchmark PRIVATE bpfsamp_serve bpfsamp_test_support bpf)
add_dependencies(benchmark bpfsamp empty-profiler fleet spinner-omit spinner-no-omit switcher workload)
