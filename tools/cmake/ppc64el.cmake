set(CMAKE_SYSTEM_PROCESSOR ppc64le)
set(triplet powerpc64le-linux-gnu)
set(debian_arch ppc64el)
include(${CMAKE_CURRENT_LIST_DIR}/CrossToolchain.cmake)
