bpfsamp_test(run bpfsamp_sampler)
add_dependencies(run_test bpfsamp places workload)

# At a fixed address, so that a breakpoint can name their functions.
foreach(program places workload)
  add_executable(${program} programs/${program}.c)
  target_compile_options(${program} PRIVATE -O1 -fno-pie -fno-omit-frame-pointer -Wall -Wextra)
  target_link_options(${program} PRIVATE -no-pie)
  target_link_libraries(${program} PRIVATE Threads::Threads)
endforeach()
target_compile_options(places PRIVATE -g)
