bpfsamp_test(stacks)
