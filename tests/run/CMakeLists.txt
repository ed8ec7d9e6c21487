bpfsamp_test(run bpfsamp_sampler)
add_dependencies(run_test bpfsamp workload)

# At a fixed address, so that a breakpoint can name its functions.
add_executable(workload programs/workload.c)
target_compile_options(workload PRIVATE -O1 -fno-pie -fno-omit-frame-pointer -Wall -Wextra)
target_link_options(workload PRIVATE -no-pie)
target_link_libraries(workload PRIVATE Threads::Threads)
