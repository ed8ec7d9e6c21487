bpfsamp_stage(events bpfsamp_base)
