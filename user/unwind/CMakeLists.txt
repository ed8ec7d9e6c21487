bpfsamp_stage(unwind bpfsamp_host)
