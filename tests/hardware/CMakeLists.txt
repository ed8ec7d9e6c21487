add_executable(memory_traffic programs/memory_traffic.c)
target_link_libraries(memory_traffic PRIVATE bpfsamp_settings)
target_compile_options(memory_traffic PRIVATE -O1)

bpfsamp_test(hardware)
add_dependencies(hardware_test bpfsamp memory_traffic)
