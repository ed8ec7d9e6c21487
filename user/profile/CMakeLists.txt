bpfsamp_stage(profile bpfsamp_base)
