# Apart from the commands, so that CLI11 compiles beside them and not before them.
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -O1)

set_source_files_properties(config_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -O1)

add_executable(bpfsamp)
bpfsamp_use_folder_sources(bpfsamp)
set_target_properties(bpfsamp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(BPFSAMP_STATIC AND NOT BPFSAMP_SANITIZE)
  # Resolving the C++ library's symbols would be the larger part of loading the program.
  target_link_options(bpfsamp PRIVATE -static-libstdc++ -static-libgcc)
endif()
target_link_libraries(bpfsamp PRIVATE
  bpfsamp_base
  bpfsamp_doctor
  bpfsamp_events
  bpfsamp_output
  bpfsamp_report
  bpfsamp_sampler
  bpfsamp_top
  bpfsamp_serve
)
