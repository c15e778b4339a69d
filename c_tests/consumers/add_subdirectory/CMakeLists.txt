cmake_minimum_required(VERSION 3.22)
project(consumer C)

add_subdirectory(../../.. mxbridge EXCLUDE_FROM_ALL)
add_executable(consumer ../main.c)
target_link_libraries(consumer PRIVATE mxbridge::mxbridge)
