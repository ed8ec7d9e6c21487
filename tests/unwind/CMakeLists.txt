bpfsamp_test(unwind bpfsamp_host)
