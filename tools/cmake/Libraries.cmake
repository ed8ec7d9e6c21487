# The libraries whose names change from one Debian release to the next: Abseil, and the targets
# bpfsamp_fmt, bpfsamp_prometheus and bpfsamp_zydis. With BPFSAMP_STATIC they are linked statically,
# so that one binary runs on all those releases.

find_package(absl REQUIRED)
find_package(fmt REQUIRED)

if(NOT BPFSAMP_STATIC)
  foreach(name IN ITEMS fmt prometheus zydis)
    add_library(bpfsamp_${name} INTERFACE)
  endforeach()
  target_link_libraries(bpfsamp_fmt INTERFACE fmt::fmt)
  target_link_libraries(bpfsamp_prometheus INTERFACE prometheus-cpp-core)
  target_link_libraries(bpfsamp_zydis INTERFACE Zydis)
  return()
endif()

# Debian has Abseil's archives, but its CMake targets name the shared libraries beside them.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^absl::")
foreach(target IN LISTS imported)
  get_target_property(shared ${target} IMPORTED_LOCATION_NONE)
  if(shared)
    string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${shared})
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_NONE ${archive})
  endif()
endforeach()

# Of the others it has no archives, so they are compiled from the sources of the installed packages.
function(bpfsamp_library_from_source name package pattern)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/fetch-sources ${package}
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(status)
    message(FATAL_ERROR "Cannot fetch Debian's source of ${package}. "
                        "Pass -DBPFSAMP_STATIC=OFF to link the shared libraries instead.")
  endif()
  file(GLOB sources ${folder}/${pattern})
  add_library(bpfsamp_${name} STATIC ${sources})
  target_include_directories(bpfsamp_${name} PRIVATE ${folder}/src)
  target_compile_options(bpfsamp_${name} PRIVATE -DNDEBUG -ffunction-sections -fdata-sections)
  set_target_properties(bpfsamp_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Not ours to lint.
endfunction()

bpfsamp_library_from_source(fmt libfmt-dev src/format.cc)
target_compile_definitions(bpfsamp_fmt PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)
bpfsamp_library_from_source(prometheus prometheus-cpp-dev core/src/*serializer.cc)
bpfsamp_library_from_source(zydis libzydis-dev src/*.c)
