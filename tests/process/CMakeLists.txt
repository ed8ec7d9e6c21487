bpfsamp_test(process bpfsamp_process)
