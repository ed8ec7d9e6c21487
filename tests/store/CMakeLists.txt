bpfsamp_test(store bpfsamp_report)
