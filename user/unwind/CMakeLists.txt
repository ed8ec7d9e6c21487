bpfsamp_stage(unwind bpfsamp_binary)
