bpfsamp_test(helper bpfsamp_helper)
add_dependencies(helper_test workload)
