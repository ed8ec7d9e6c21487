bpfsamp_test(output bpfsamp_output)
add_dependencies(output_test bpfsamp)
