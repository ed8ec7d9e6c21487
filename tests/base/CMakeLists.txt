bpfsamp_test(base)
