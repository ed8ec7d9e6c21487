bpfsamp_stage(doctor bpfsamp_sampler)
