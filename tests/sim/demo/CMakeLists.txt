# What scripts/demo runs. It is a project of its own so that the demo needs none of the tests' packages.
cmake_minimum_required(VERSION 3.22)
project(cudatrace_demo LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

get_filename_component(CUDATRACE_CUDA ../../../.deps/cuda ABSOLUTE)
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE "${CUDATRACE_CUDA}/include")
add_subdirectory(.. simulator)

add_custom_command(OUTPUT grow DEPENDS grow.cu VERBATIM
  COMMAND "${CUDATRACE_CUDA}/bin/nvcc" -g -arch=sm_75 -cudart shared "${PROJECT_SOURCE_DIR}/grow.cu" -o grow)
add_custom_target(demo DEPENDS grow sim_driver sim_runtime)
