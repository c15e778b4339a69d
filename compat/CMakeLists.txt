# The two stand-ins for MXNet's libmxnet.so: the targets mxbridge::mxnet1 and mxbridge::mxnet2.

include(GNUInstallDirs)
cmake_path(GET MXBRIDGE_FILE PARENT_PATH library_dir)

foreach(version 1 2)
  set(target mxbridge_mxnet${version})
  file(GLOB sources CONFIGURE_DEPENDS *.c mxnet${version}/*.c)
  add_library(${target} SHARED ${sources})
  add_library(mxbridge::mxnet${version} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME mxnet
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/mxnet${version}"
    C_STANDARD 11
    BUILD_RPATH "${library_dir}")
  target_include_directories(${target} PRIVATE . "${PROJECT_SOURCE_DIR}/include")
  target_compile_definitions(${target} PRIVATE
    _GNU_SOURCE MXBRIDGE_PLAIN_NAMES MXNET_MAJOR=${version} MXBRIDGE_SONAME="${MXBRIDGE_SONAME}")
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${MXBRIDGE_WERROR}>:-Werror>)
  # forward.c opens libmxbridge itself.
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  if(TARGET mxbridge_cargo)
    add_dependencies(${target} mxbridge_cargo)
  endif()
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    # Queued engine callbacks point into this library, so dlclose must not unmap it.
    LINKER:-z,nodelete
    LINKER:-z,defs
    LINKER:-Bsymbolic)

  if(MXBRIDGE_INSTALL)
    # A stand-in gets its own directory, because in lib/ it would hide a real MXNet.
    install(TARGETS ${target} COMPONENT compat
      LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/mxbridge-compat/mxnet${version}")
  endif()
endforeach()
