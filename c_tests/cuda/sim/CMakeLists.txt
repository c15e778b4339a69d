# The simulated CUDA driver. It is a project of its own, so that `make cuda-sim` needs no Rust build.
cmake_minimum_required(VERSION 3.18)
project(cusim CXX)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../../.." ABSOLUTE)
file(GLOB kernel_sources CONFIGURE_DEPENDS "${root}/src/kernels/gpu/*.cu" "${root}/c_tests/cuda/*.cu")

# Each kernel file is compiled as host code, with every entry of its PTX registered by name.
set(host_kernels)
foreach(source IN LISTS kernel_sources)
  get_filename_component(stem "${source}" NAME_WE)
  string(REGEX REPLACE "cu$" "ptx" ptx "${source}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${ptx}")
  file(STRINGS "${ptx}" entries REGEX "\\.entry ")
  set(code "#include \"host_kernel.h\"\n#include \"${source}\"\n#include \"accesses/${stem}.h\"\n")
  foreach(entry IN LISTS entries)
    string(REGEX REPLACE ".*\\.entry ([A-Za-z0-9_]+).*" "\\1" name "${entry}")
    string(APPEND code "static bool has_${name} = cusim::register_kernel(\"${name}\", ${name});\n")
  endforeach()
  file(CONFIGURE OUTPUT "kernels/${stem}.cc" CONTENT "${code}")
  list(APPEND host_kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels/${stem}.cc")
endforeach()

# A misaligned access faults on a GPU, so it traps here.
set(kernel_options -O1 -fsanitize=alignment -fsanitize-undefined-trap-on-error -fno-strict-aliasing
  -ffp-contract=off -Wno-unknown-pragmas)
set_source_files_properties(${host_kernels} PROPERTIES
  COMPILE_OPTIONS "${kernel_options}" SKIP_UNITY_BUILD_INCLUSION ON)

add_library(cusim SHARED
  allocation.cc call.cc capture.cc context.cc control.cc copy.cc device.cc module.cc queue.cc stream.cc
  ${host_kernels})
set_target_properties(cusim PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_features(cusim PRIVATE cxx_std_17)
target_compile_options(cusim PRIVATE -Wall -Wextra -Werror)
target_include_directories(cusim PUBLIC . include PRIVATE "${root}/src/kernels/gpu")
target_link_options(cusim PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete")
find_package(Threads REQUIRED)
target_link_libraries(cusim PRIVATE Threads::Threads)
