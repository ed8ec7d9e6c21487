bpfsamp_stage(symbols bpfsamp_base dw elf iberty z)
