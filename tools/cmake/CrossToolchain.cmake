# Debian's cross compiler for `triplet`, on the libraries that `tools/fetch-sysroot` unpacks for
# `debian_arch`. Pass -DCMAKE_SYSROOT to use others.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${triplet}-gcc)
set(CMAKE_CXX_COMPILER ${triplet}-g++)
set(CMAKE_LIBRARY_ARCHITECTURE ${triplet})
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_arch})

if(NOT CMAKE_SYSROOT)
  set(cache $ENV{XDG_CACHE_HOME})
  if(NOT cache)
    set(cache $ENV{HOME}/.cache)
  endif()
  set(CMAKE_SYSROOT ${cache}/bpfsamp/${debian_arch}/sysroot)
endif()
if(NOT IS_DIRECTORY ${CMAKE_SYSROOT})
  message(FATAL_ERROR "${CMAKE_SYSROOT} is missing; run tools/fetch-sysroot ${debian_arch}")
endif()

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind IN ITEMS LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_SKIP_BUILD_RPATH ON)
