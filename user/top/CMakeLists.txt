bpfsamp_stage(top bpfsamp_render)
