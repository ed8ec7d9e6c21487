bpfsamp_stage(binary bpfsamp_base bpfsamp_zydis dw elf iberty lzma z zstd)
