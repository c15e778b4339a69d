# Each source file here is one test. A subdirectory with a CMakeLists.txt declares its own.
mxbridge_add_tests_here("" memory)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH directory)
  add_subdirectory("${directory}")
endforeach()
