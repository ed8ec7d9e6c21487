bpfsamp_test(symbols bpfsamp_symbols)

file(GLOB programs CONFIGURE_DEPENDS programs/*)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${folder}/built COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/programs/build
                   DEPENDS ${programs} WORKING_DIRECTORY ${folder})
add_custom_target(symbols_programs DEPENDS ${folder}/built)
add_dependencies(symbols_test symbols_programs)
