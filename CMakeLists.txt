# Builds libmxbridge.so with cargo, and offers it as the target mxbridge::mxbridge, beside mxbridge::static.
cmake_minimum_required(VERSION 3.22)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" crate_version "${version_line}")
project(mxbridge VERSION ${crate_version} LANGUAGES C)

option(MXBRIDGE_BUILD_TESTS "Build c_tests/ and examples/, and run them under ctest" ${PROJECT_IS_TOP_LEVEL})
option(MXBRIDGE_BUILD_COMPAT "Build the stand-ins for MXNet's libmxnet.so" ${PROJECT_IS_TOP_LEVEL})
option(MXBRIDGE_BUILD_STATIC "Build the static library" ${PROJECT_IS_TOP_LEVEL})
option(MXBRIDGE_WERROR "Treat warnings in compat/ as errors" OFF)
option(MXBRIDGE_INSTALL "Install the library, its headers and its package files" ON)
set(MXBRIDGE_CARGO_PROFILE release CACHE STRING "Cargo's profile: release or dev")
if(SKBUILD)
  # pip discards its build directory, so a wheel is built where cargo itself would build.
  set(target_dir "$ENV{CARGO_TARGET_DIR}")
  if(NOT target_dir)
    set(target_dir target)
  endif()
  cmake_path(ABSOLUTE_PATH target_dir)
else()
  set(target_dir "${PROJECT_BINARY_DIR}/cargo")
endif()
set(MXBRIDGE_CARGO_TARGET_DIR "${target_dir}" CACHE PATH "Cargo's target directory")
set(MXBRIDGE_PREBUILT "" CACHE FILEPATH "A libmxbridge.so to use in place of running cargo")

include(cmake/Library.cmake)

# A prebuilt library may have come without cargo's archive.
if(MXBRIDGE_PREBUILT AND NOT EXISTS "${MXBRIDGE_RAW_ARCHIVE}")
  set(MXBRIDGE_BUILD_STATIC OFF)
endif()
if(MXBRIDGE_BUILD_STATIC)
  include(cmake/Static.cmake)
endif()

if(MXBRIDGE_INSTALL)
  include(cmake/Install.cmake)
endif()

if(MXBRIDGE_BUILD_COMPAT)
  add_subdirectory(compat)
endif()

if(SKBUILD)
  add_subdirectory(python)
endif()

if(MXBRIDGE_BUILD_TESTS)
  enable_language(CXX)
  enable_testing()
  include(cmake/Testing.cmake)
  add_subdirectory(c_tests)
  add_subdirectory(examples)
endif()
