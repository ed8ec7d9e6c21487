bpfsamp_test(calls bpfsamp_events)
add_dependencies(calls_test bpfsamp callee return_prober)

add_executable(callee programs/callee.cpp)
target_compile_options(callee PRIVATE -O2 -Wall -Wextra)
target_link_libraries(callee PRIVATE Threads::Threads)

add_executable(return_prober programs/return_prober.c)
