bpfsamp_stage(symbols bpfsamp_base bpf dw elf iberty lzma z)
