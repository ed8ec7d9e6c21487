bpfsamp_stage(runtimes bpfsamp_binary)
file(GLOB languages CONFIGURE_DEPENDS */*.cpp)
target_sources(bpfsamp_runtimes PRIVATE ${languages})
