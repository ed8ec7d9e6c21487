bpfsamp_stage(base bpfsamp_fmt tl::expected absl::strings absl::time absl::flat_hash_map Threads::Threads
              bpf ${CMAKE_DL_LIBS})
