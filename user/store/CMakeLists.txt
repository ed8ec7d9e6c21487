bpfsamp_stage(store bpfsamp_formats)
