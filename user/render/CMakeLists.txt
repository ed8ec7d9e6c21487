bpfsamp_stage(render bpfsamp_formats)

# The HTML page is embedded as string literals.
foreach(part IN ITEMS page.html page.css text.js model.js tree.js flame.js timeline.js tables.js
                      function.js address.js history.js page.js)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ page/${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
configure_file(page/parts.h.in generated/page_parts.h @ONLY)
target_include_directories(bpfsamp_render PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
