bpfsamp_test(names bpf)
add_dependencies(names_test bpfsamp symbols_programs)
