set(BPFSAMP_EVENT_TABLES "" CACHE PATH
    "A kernel tree whose event tables are embedded, with descriptions, instead of those in events/")

add_subdirectory(perf_json)
bpfsamp_stage(events bpfsamp_perf_json bpfsamp_unwind)
# libpfm4's headers declare their own perf_event_attr.
set_source_files_properties(libpfm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(own_tables ${PROJECT_SOURCE_DIR}/events)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${own_tables}/*.?sv)
set(tables ${own_tables})
if(BPFSAMP_EVENT_TABLES)
  set(tables ${CMAKE_CURRENT_BINARY_DIR}/tables)
  set(converter convert_events)
  set(converter_program convert_events)
  if(CMAKE_CROSSCOMPILING)
    # It has to run here, so it comes from a second build with this machine's own compiler.
    include(ExternalProject)
    set(converter native_convert_events)
    set(native ${PROJECT_BINARY_DIR}/native)
    set(converter_program ${native}/tools/convert_events/convert_events)
    ExternalProject_Add(${converter} SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${native}
      BUILD_COMMAND ${CMAKE_COMMAND} --build . --target convert_events BUILD_ALWAYS ON
      BUILD_BYPRODUCTS ${converter_program} INSTALL_COMMAND "")
  endif()
  set(convert COMMAND ${converter_program} --descriptions ${BPFSAMP_EVENT_TABLES} ${tables})
  file(GLOB_RECURSE json ${BPFSAMP_EVENT_TABLES}/*.json ${BPFSAMP_EVENT_TABLES}/*mapfile.csv)
  list(APPEND inputs ${converter} ${converter_program} ${json})
endif()

set(embed ${PROJECT_SOURCE_DIR}/tools/cmake/EmbedEventTables.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_tables.cpp)
add_custom_command(OUTPUT ${embedded} ${convert}
  COMMAND ${CMAKE_COMMAND} -DOWN=${own_tables} -DTABLES=${tables} -DOUTPUT=${embedded} -P ${embed}
  DEPENDS ${embed} ${inputs} VERBATIM)
target_sources(bpfsamp_events PRIVATE ${embedded})
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
