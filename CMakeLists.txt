cmake_minimum_required(VERSION 3.22)
project(cudatrace VERSION 0.1.0 LANGUAGES C CXX ASM)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

option(CUDATRACE_TESTS "Configure the tests" OFF)
set(CUDATRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as thread or address,undefined")

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
                    -ffunction-sections -fdata-sections)
if(CUDATRACE_SANITIZE)
  add_compile_options(-fsanitize=${CUDATRACE_SANITIZE} -g1)
  add_link_options(-fsanitize=${CUDATRACE_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# All that is installed. The build tree has the same bin/, lib/ and libexec/ as an installed one.
add_custom_target(product)

add_subdirectory(kernels)
foreach(layer base driver image snapshot stack report machine state attribution explain evidence diagnose instrument interpose)
  add_subdirectory(shim/${layer})
endforeach()
add_subdirectory(tools)
include(cmake/packages.cmake)

if(CUDATRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
