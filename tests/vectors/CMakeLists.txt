if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  return()
endif()

# At a fixed address, so that a breakpoint can name its functions.
add_executable(simd_loops programs/simd_loops.c)
target_compile_options(simd_loops PRIVATE -O1 -fno-pie -Wall -Wextra)
target_link_options(simd_loops PRIVATE -no-pie)

bpfsamp_test(vectors bpfsamp_sampler bpfsamp_test_guest)
add_dependencies(vectors_test bpfsamp simd_loops)
