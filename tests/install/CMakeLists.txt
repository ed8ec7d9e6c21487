bpfsamp_test(install)
add_dependencies(install_test bpfsamp manual)
