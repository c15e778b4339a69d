# Defines mxbridge::mxbridge for the build tree, MXBRIDGE_FILE, the path of the library, and
# MXBRIDGE_RAW_ARCHIVE, the path of cargo's static one.

file(STRINGS "${PROJECT_SOURCE_DIR}/SONAME" MXBRIDGE_SONAME)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/SONAME")
add_library(mxbridge::mxbridge SHARED IMPORTED GLOBAL)

if(MXBRIDGE_PREBUILT)
  set(MXBRIDGE_FILE "${MXBRIDGE_PREBUILT}")
  cmake_path(REPLACE_FILENAME MXBRIDGE_FILE libmxbridge.a OUTPUT_VARIABLE MXBRIDGE_RAW_ARCHIVE)
else()
  find_program(MXBRIDGE_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
  string(REGEX REPLACE "^dev$" debug profile_dir "${MXBRIDGE_CARGO_PROFILE}")
  set(MXBRIDGE_FILE "${MXBRIDGE_CARGO_TARGET_DIR}/${profile_dir}/libmxbridge.so")
  set(MXBRIDGE_RAW_ARCHIVE "${MXBRIDGE_CARGO_TARGET_DIR}/${profile_dir}/libmxbridge.a")

  # The target runs in every build, because only cargo knows whether its output is current.
  add_custom_target(mxbridge_cargo ALL
    COMMAND "${MXBRIDGE_CARGO}" build --locked --profile ${MXBRIDGE_CARGO_PROFILE}
            --target-dir "${MXBRIDGE_CARGO_TARGET_DIR}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    BYPRODUCTS "${MXBRIDGE_FILE}" "${MXBRIDGE_RAW_ARCHIVE}"
    USES_TERMINAL VERBATIM)
  add_dependencies(mxbridge::mxbridge mxbridge_cargo)
endif()

set_target_properties(mxbridge::mxbridge PROPERTIES
  IMPORTED_LOCATION "${MXBRIDGE_FILE}"
  IMPORTED_SONAME ${MXBRIDGE_SONAME}
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")
