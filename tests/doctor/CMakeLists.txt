bpfsamp_test(doctor bpfsamp_sampler)
add_dependencies(doctor_test bpfsamp old_kernel)

add_library(old_kernel MODULE programs/old_kernel.c)
