bpfsamp_stage(symbols bpfsamp_binary bpfsamp_datatypes bpfsamp_profile bpfsamp_query
              bpfsamp_runtimes bpfsamp_unwind)
