# How the programs in c_tests/ and examples/ are built and run.

set(MXBRIDGE_PEERS "" CACHE PATH "Where `make peers` unpacked MXNet's wheels")
set(MXBRIDGE_SANITIZE "" CACHE STRING "The value of -fsanitize= for tests, such as address,undefined")

find_package(Threads REQUIRED)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
# Our headers are under test too, so their warnings must not be hidden.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-g -Wall -Wextra -Werror)
if(MXBRIDGE_SANITIZE)
  add_compile_options(-fsanitize=${MXBRIDGE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MXBRIDGE_SANITIZE})
endif()

# Builds a program that is linked to the library and can include check.h.
function(mxbridge_add_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/c_tests")
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE=1)
  target_link_libraries(${name} PRIVATE mxbridge::mxbridge Threads::Threads m ${CMAKE_DL_LIBS})
endfunction()

# Builds a program and runs it as a test. Exit status 77 is a skip, which CI allows only if the name contains "gpu".
function(mxbridge_add_test name)
  mxbridge_add_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  if(NOT "$ENV{CI}" STREQUAL "true" OR name MATCHES gpu)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

# Adds tests to the set that `make test-asan` and `make test-valgrind` run.
add_custom_target(memory_tests)
function(mxbridge_check_memory)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS memory)
  add_dependencies(memory_tests ${ARGN})
endfunction()

# Tells tests where ONNX Runtime is: in the Python environment that holds the peers. Without that they do not run.
function(mxbridge_need_onnxruntime)
  if(MXBRIDGE_PEERS)
    cmake_path(GET MXBRIDGE_PEERS PARENT_PATH environment)
    set_tests_properties(${ARGN} PROPERTIES ENVIRONMENT "VIRTUAL_ENV=${environment}")
  else()
    set_tests_properties(${ARGN} PROPERTIES DISABLED TRUE)
  endif()
endfunction()

# Makes a test of each C and C++ file in the current directory: a.c is <prefix>a, a.cpp is <prefix>a_cpp.
# With the further argument "memory", the tests run under the memory checkers too.
function(mxbridge_add_tests_here prefix)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c *.cpp)
  foreach(source IN LISTS sources)
    string(REGEX REPLACE "\\.c$" "" name "${prefix}${source}")
    string(REPLACE . _ name ${name})
    mxbridge_add_test(${name} ${source})
    if(memory IN_LIST ARGN)
      mxbridge_check_memory(${name})
    endif()
  endforeach()
endfunction()
