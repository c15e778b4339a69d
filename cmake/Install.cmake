# Installs a relocatable package: each package file finds the prefix from its own path.

include(CMakePackageConfigHelpers)
# The library directory is lib/ on every distribution, never lib64/, unless the packager chooses another.
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)

set(staging "${PROJECT_BINARY_DIR}/package")
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/mxbridge")

file(MAKE_DIRECTORY "${staging}")
# The library is installed under its SONAME, whatever the release's version. libmxbridge.so serves -lmxbridge.
if(SKBUILD)
  # A wheel cannot hold a link, and a copy would load as a second library, so the wheel gets a linker script.
  file(WRITE "${staging}/libmxbridge.so" "INPUT(${MXBRIDGE_SONAME})\n")
else()
  file(CREATE_LINK ${MXBRIDGE_SONAME} "${staging}/libmxbridge.so" SYMBOLIC)
endif()

configure_package_config_file(cmake/mxbridgeConfig.cmake.in "${staging}/mxbridgeConfig.cmake"
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file("${staging}/mxbridgeConfigVersion.cmake" COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH MXBRIDGE_PC_TO_INCLUDE
  "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/mxbridge.pc.in "${staging}/mxbridge.pc" @ONLY)

if(TARGET mxbridge_cargo AND CMAKE_VERSION VERSION_GREATER_EQUAL 4.5)
  set(after_cargo BUILD_DEPENDS mxbridge_cargo)
endif()
install(PROGRAMS "${MXBRIDGE_FILE}" TYPE LIB ${after_cargo} RENAME ${MXBRIDGE_SONAME})
install(FILES "${staging}/libmxbridge.so" TYPE LIB)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${staging}/mxbridgeConfig.cmake" "${staging}/mxbridgeConfigVersion.cmake"
  DESTINATION "${package_dir}")
install(FILES "${staging}/mxbridge.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
if(MXBRIDGE_BUILD_STATIC)
  list(TRANSFORM MXBRIDGE_STATIC_LIBRARIES PREPEND -l OUTPUT_VARIABLE flags)
  string(JOIN " " MXBRIDGE_STATIC_FLAGS ${flags} ${MXBRIDGE_STATIC_OPTIONS})
  configure_file(cmake/mxbridge-static.pc.in "${staging}/mxbridge-static.pc" @ONLY)
  install(FILES "${MXBRIDGE_STATIC_FILE}" TYPE LIB)
  install(FILES "${staging}/mxbridge-static.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/mxbridge")
