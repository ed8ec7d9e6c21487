# cmake --install, and cpack -G DEB or -G TGZ.
include(GNUInstallDirs)
set(deploy ${PROJECT_SOURCE_DIR}/tools/deploy)
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS bpfsamp)
install(FILES completion.bash DESTINATION ${share}/bash-completion/completions RENAME bpfsamp)
# Debian's zsh looks in another folder under /usr than under other prefixes.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES \"/usr$\")
    set(folder vendor-completions)
  endif()
  file(INSTALL \"${CMAKE_CURRENT_SOURCE_DIR}/completion.zsh\" RENAME _bpfsamp
       DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${share}/zsh/\${folder}\")")
install(FILES ${deploy}/bpfsamp.service DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME bpfsamp.conf)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(FILES copyright ${PROJECT_SOURCE_DIR}/LICENSE
  ${deploy}/bpfsamp.toml TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

# The binary writes its own man page.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT bpfsamp.1 COMMAND bpfsamp manual > bpfsamp.1 DEPENDS bpfsamp)
  add_custom_target(manual ALL DEPENDS bpfsamp.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bpfsamp.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# The notices of the libraries that are compiled in.
foreach(package libabsl-dev libcli11-dev libexpected-dev libfmt-dev libiberty-dev libprotozero-dev
                libtomlplusplus-dev libutfcpp-dev libzycore-dev libzydis-dev nlohmann-json3-dev
                prometheus-cpp-dev tao-pegtl-dev)
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses RENAME ${package})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The bpfsamp authors")
set(CPACK_PACKAGE_DESCRIPTION "A sampling profiler whose filters, keys and histograms run in eBPF.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see the libraries that are loaded on first use. Debian 13 renamed some.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "libcurl4t64 | libcurl4, libmicrohttpd12t64 | libmicrohttpd12, libncursesw6, libpfm4")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1t64 | libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PACKAGE_FILE_NAME bpfsamp-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
