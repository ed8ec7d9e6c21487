bpfsamp_test(waiting)
add_dependencies(waiting_test bpfsamp waiter)

add_executable(waiter programs/waiter.c)
target_compile_options(waiter PRIVATE -O1 -fomit-frame-pointer -Wall -Wextra)
target_link_libraries(waiter PRIVATE Threads::Threads)
