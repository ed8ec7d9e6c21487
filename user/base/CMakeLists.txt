bpfsamp_stage(base fmt::fmt tl::expected absl::strings absl::time absl::flat_hash_map Threads::Threads
              bpf ${CMAKE_DL_LIBS})
