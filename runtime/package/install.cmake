# Installs the library, its headers, the Rust crate and the command line, as the components `library`, `development`
# and `cli`. Every path inside is relative, so the installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_to_data ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_DATADIR})

install(TARGETS tensorc EXPORT tensorc
        LIBRARY COMPONENT library NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ir/include/ kernels/include/ runtime/include/ TYPE INCLUDE COMPONENT development
        PATTERN "internal*.hpp" EXCLUDE)
install(DIRECTORY tools/rust DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorc COMPONENT development PATTERN target EXCLUDE)
tensorc_install_notices(DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/tensorc COMPONENT library)

if(TARGET tensorc_cli)
  set_property(TARGET tensorc_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS tensorc_cli RUNTIME COMPONENT cli)
endif()

# All of the library's dependencies are private, so the exported target is the whole CMake package.
set(generated ${PROJECT_BINARY_DIR}/package)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensorc)
install(EXPORT tensorc NAMESPACE tensorc:: FILE tensorcConfig.cmake DESTINATION ${package_folder} COMPONENT development)
write_basic_package_version_file(${generated}/tensorcConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/tensorcConfigVersion.cmake DESTINATION ${package_folder} COMPONENT development)

configure_file(${CMAKE_CURRENT_LIST_DIR}/tensorc.pc.in ${generated}/tensorc.pc @ONLY)
install(FILES ${generated}/tensorc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
