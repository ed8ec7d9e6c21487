bpfsamp_test(profile bpfsamp_profile)
