bpfsamp_test(host bpfsamp_host)
