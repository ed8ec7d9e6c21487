# source > object > skeleton header, which embeds the object.
find_program(BPFSAMP_CLANG clang REQUIRED)
find_program(BPFSAMP_BPFTOOL bpftool PATHS /usr/sbin /sbin REQUIRED)
find_path(BPFSAMP_ASM_INCLUDE asm/types.h REQUIRED)
find_path(BPFSAMP_LIBBPF_INCLUDE bpf/bpf_helpers.h REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(arch arm64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "ppc64|powerpc")
  set(arch powerpc)
else()
  set(arch x86)
endif()

set(flags -target bpfel -mcpu=v3 -O2 -g -Wall -Wextra -Wno-unused-parameter
  $<IF:$<BOOL:${BPFSAMP_WERROR}>,-Werror,-Wno-error> -D__TARGET_ARCH_${arch}
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}/include
  -idirafter ${BPFSAMP_ASM_INCLUDE} -idirafter ${BPFSAMP_LIBBPF_INCLUDE})
list(JOIN flags "\n" flag_lines)
file(GENERATE OUTPUT flags.txt CONTENT "${flag_lines}\n")  # For clang-tidy.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# bpftool's linker drops the DWARF and keeps the BTF.
foreach(name IN ITEMS sampler native counting probes syscalls waits)
  set(header ${generated}/${name}.skel.h)
  add_custom_command(OUTPUT ${header}
    COMMAND ${BPFSAMP_CLANG} ${flags} -MD -MF ${name}.d -MT ${header}
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.debug.o
    COMMAND ${BPFSAMP_BPFTOOL} gen object ${name}.o ${name}.debug.o
    COMMAND ${BPFSAMP_BPFTOOL} gen skeleton ${name}.o name ${name}_bpf > ${header}
    DEPENDS ${name}.bpf.c DEPFILE ${name}.d COMMAND_EXPAND_LISTS
    COMMENT "Building the BPF programs of ${name}.bpf.c")
  list(APPEND headers ${header})
endforeach()
add_custom_target(bpfsamp_skeleton_header DEPENDS ${headers})

add_library(bpfsamp_skeleton INTERFACE)
add_dependencies(bpfsamp_skeleton bpfsamp_skeleton_header)
target_include_directories(bpfsamp_skeleton SYSTEM INTERFACE ${generated})
target_link_libraries(bpfsamp_skeleton INTERFACE bpf)
