# Static, so that each is a whole container image.
foreach(name alpha beta)
  add_executable(burn_${name} programs/burn.c)
  target_compile_definitions(burn_${name} PRIVATE HOT=hot_${name})
  target_link_options(burn_${name} PRIVATE -static)
endforeach()

add_executable(movers programs/movers.c)
target_link_options(movers PRIVATE -static)
add_executable(one_file_mount programs/one_file_mount.c)
target_link_libraries(one_file_mount PRIVATE fuse3)
add_library(shifted_clock MODULE programs/shifted_clock.c)

bpfsamp_test(serve bpfsamp_serve)
add_dependencies(serve_test bpfsamp burn_alpha burn_beta callee movers one_file_mount shifted_clock waiter)
