# The two stand-ins for MXNet's libmxnet.so: the targets mxbridge_mxnet1 and mxbridge_mxnet2.

include(GNUInstallDirs)

foreach(version 1 2)
  set(target mxbridge_mxnet${version})
  file(GLOB sources CONFIGURE_DEPENDS *.c mxnet${version}/*.c)
  add_library(${target} SHARED ${sources})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME mxnet
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/mxnet${version}"
    C_STANDARD 11
    INSTALL_RPATH "$ORIGIN/../..")
  target_include_directories(${target} PRIVATE .)
  target_compile_definitions(${target} PRIVATE MXNET_MAJOR=${version} MXBRIDGE_SONAME="${MXBRIDGE_SONAME}")
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${MXBRIDGE_WERROR}>:-Werror>)
  target_link_libraries(${target} PRIVATE mxbridge::mxbridge ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    # forward.c reaches libmxbridge only through dlsym, so the linker would drop the dependency.
    LINKER:--no-as-needed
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
