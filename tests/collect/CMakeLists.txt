bpfsamp_test(collect bpfsamp_collect)
