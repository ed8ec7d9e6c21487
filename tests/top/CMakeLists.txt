bpfsamp_test(top bpfsamp_top)
add_dependencies(top_test bpfsamp two_callers)

add_executable(two_callers programs/two_callers.c)
target_compile_options(two_callers PRIVATE -O0 -Wall -Wextra)
