add_executable(replay programs/replay.c)
target_link_libraries(replay PRIVATE bpfsamp_settings)
target_link_options(replay PRIVATE -rdynamic)

add_subdirectory(harness)
