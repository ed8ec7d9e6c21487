bpfsamp_stage(top bpfsamp_output)
