# pip install pybind11 mxbridge
# cmake -B build -Dmxbridge_DIR=$(mxbridge config --cmakedir) -Dpybind11_DIR=$(pybind11-config --cmakedir)
# cmake --build build
# PYTHONPATH=build python main.py
cmake_minimum_required(VERSION 3.22)
project(scan LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED)
find_package(mxbridge 0.1 REQUIRED)

pybind11_add_module(scan NO_EXTRAS scan.cpp)
# Whichever of this module and the mxbridge package is imported second uses the library that the first loaded.
target_link_libraries(scan PRIVATE mxbridge::mxbridge)
