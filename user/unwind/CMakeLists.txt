bpfsamp_stage(unwind bpfsamp_process)
