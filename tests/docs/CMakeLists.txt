bpfsamp_test(docs)
add_dependencies(docs_test bpfsamp docs_program)

add_executable(docs_program programs/program.c)
