find_package(pegtl REQUIRED)
bpfsamp_stage(query bpfsamp_base)
target_link_libraries(bpfsamp_query PRIVATE taocpp::pegtl)

# Lists the system calls that a header of the kernel defines, as a C++ string.
function(list_system_calls name header)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  set(preprocess ${CMAKE_C_COMPILER} -E -P ${source})
  if(CMAKE_SYSROOT)
    list(APPEND preprocess --sysroot=${CMAKE_SYSROOT})
  endif()
  set(text "#if __has_include(<${header}>)\n#include <${header}>\n#endif\n")
  file(WRITE ${source} "${text}")
  execute_process(COMMAND ${preprocess} -dM OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "#define __NR_[a-z0-9_]+" calls "${macros}")
  list(FILTER calls EXCLUDE REGEX "_(syscalls|arch_specific_syscall)$")  # Bounds of ranges.
  list(TRANSFORM calls REPLACE "#define __NR_(.*)" "__NR_\\1 \\1\n")
  file(APPEND ${source} ${calls} "")
  execute_process(COMMAND ${preprocess} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"(${table})\"\n")
endfunction()

list_system_calls(system_calls_native asm/unistd.h)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  file(CONFIGURE OUTPUT system_calls_32.inc CONTENT "\"\"\n")  # Arm's are not among the headers.
else()
  list_system_calls(system_calls_32 asm/unistd_32.h)
endif()
target_include_directories(bpfsamp_query PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
