cmake_minimum_required(VERSION 3.25)
project(bpfsamp VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Sample any CPU or kernel event; filter and add up the samples in the kernel")

option(BPFSAMP_TESTS "Build the tests and the benchmark" OFF)
option(BPFSAMP_WERROR "Treat compiler warnings as errors" OFF)
set(BPFSAMP_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")
option(BPFSAMP_STATIC "Link the libraries whose names change between releases statically" ON)
# One translation unit per folder halves the time of a first build and of clang-tidy.
option(BPFSAMP_UNITY "Compile each folder as one translation unit" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/cmake)
include(Stages)
include(Libraries)

find_package(tl-expected REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(bpf)
bpfsamp_add_folders(user)
bpfsamp_add_folders(tools)
if(BPFSAMP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  bpfsamp_add_folders(tests)
endif()
