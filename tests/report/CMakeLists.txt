bpfsamp_test(report bpfsamp_report bpfsamp_collect)
add_dependencies(report_test bpfsamp clock_reader)

add_executable(clock_reader programs/clock_reader.c)
target_compile_options(clock_reader PRIVATE -O0 -Wall -Wextra)
