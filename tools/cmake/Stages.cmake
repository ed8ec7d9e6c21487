# Every folder of user/ is one library, and every folder of tests/ one test program.

add_library(bpfsamp_settings INTERFACE)
target_include_directories(bpfsamp_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/user ${PROJECT_SOURCE_DIR}/include)
target_compile_options(bpfsamp_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections
  $<$<BOOL:${BPFSAMP_WERROR}>:-Werror>)
# False alarms of GCC: the first in every unity build, the second on GCC 12's own std::string.
# -Wpsabi tells of calling conventions that changed before any supported compiler.
target_compile_options(bpfsamp_settings INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage;-Wno-restrict;-Wno-psabi>")
target_link_options(bpfsamp_settings INTERFACE -Wl,--gc-sections -Wl,--as-needed)

if(BPFSAMP_SANITIZE)
  target_compile_options(bpfsamp_settings INTERFACE
    -fsanitize=${BPFSAMP_SANITIZE} -fno-sanitize-recover=all -g1)
  target_link_options(bpfsamp_settings INTERFACE -fsanitize=${BPFSAMP_SANITIZE})
endif()

function(bpfsamp_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

function(bpfsamp_use_folder_sources target)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BPFSAMP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# bpfsamp_stage(NAME LIBRARY...) makes bpfsamp_NAME from the sources of the current folder.
function(bpfsamp_stage name)
  add_library(bpfsamp_${name} STATIC)
  bpfsamp_use_folder_sources(bpfsamp_${name})
  target_link_libraries(bpfsamp_${name} PUBLIC bpfsamp_settings ${ARGN})
endfunction()

# bpfsamp_test(NAME LIBRARY...) makes NAME_test from the sources of the current folder.
function(bpfsamp_test name)
  add_executable(${name}_test)
  bpfsamp_use_folder_sources(${name}_test)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE bpfsamp_test_support GTest::gmock_main ${ARGN})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    TEST_PREFIX ${name}. PROPERTIES LABELS ${name} TIMEOUT 600)
endfunction()
