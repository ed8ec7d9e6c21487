bpfsamp_test(names bpfsamp_sampler bpf)
add_dependencies(names_test bpfsamp symbols_programs)
