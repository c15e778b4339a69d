cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(mxbridge REQUIRED COMPONENTS static mxnet1 mxnet2)
add_executable(static ../main.c)
target_link_libraries(static PRIVATE mxbridge::static)

foreach(name mxnet1 mxnet2)
  add_executable(${name} version.c)
  target_link_libraries(${name} PRIVATE mxbridge::${name})
endforeach()
