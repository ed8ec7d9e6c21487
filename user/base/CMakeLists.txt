bpfsamp_stage(base bpfsamp_fmt tl::expected absl::strings absl::time absl::flat_hash_map Threads::Threads
              bpf ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS BPFSAMP_VERSION="${PROJECT_VERSION}")
