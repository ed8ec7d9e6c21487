find_package(pegtl REQUIRED)
bpfsamp_stage(query bpfsamp_base)
target_link_libraries(bpfsamp_query PRIVATE taocpp::pegtl)
