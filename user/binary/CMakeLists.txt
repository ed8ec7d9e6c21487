bpfsamp_stage(binary bpfsamp_base dw elf iberty lzma z zstd Zydis)
