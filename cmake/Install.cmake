# Installs a relocatable package: each file finds the prefix from its own place.

include(CMakePackageConfigHelpers)
# One name on every distribution, unless the packager chooses another.
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)

set(staging "${PROJECT_BINARY_DIR}/package")
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/mxbridge")

file(MAKE_DIRECTORY "${staging}")
set(other_names "${staging}/libmxbridge.so")
if(SKBUILD)
  # A wheel holds no links, and a copy would be a second library. A linker script serves -lmxbridge as well.
  set(MXBRIDGE_REAL_NAME ${MXBRIDGE_SONAME})
  file(WRITE "${staging}/libmxbridge.so" "INPUT(${MXBRIDGE_SONAME})\n")
else()
  set(MXBRIDGE_REAL_NAME libmxbridge.so.${PROJECT_VERSION})
  file(CREATE_LINK ${MXBRIDGE_REAL_NAME} "${staging}/${MXBRIDGE_SONAME}" SYMBOLIC)
  file(CREATE_LINK ${MXBRIDGE_SONAME} "${staging}/libmxbridge.so" SYMBOLIC)
  list(APPEND other_names "${staging}/${MXBRIDGE_SONAME}")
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
install(PROGRAMS "${MXBRIDGE_FILE}" TYPE LIB ${after_cargo} RENAME ${MXBRIDGE_REAL_NAME})
install(FILES ${other_names} TYPE LIB)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${staging}/mxbridgeConfig.cmake" "${staging}/mxbridgeConfigVersion.cmake"
  DESTINATION "${package_dir}")
install(FILES "${staging}/mxbridge.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/mxbridge")
