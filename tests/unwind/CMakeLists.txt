bpfsamp_test(unwind bpfsamp_unwind)
