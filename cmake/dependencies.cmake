# Third-party code. scripts/setup provides all of it; everything is linked statically.
set(CUDATRACE_DEPS "${PROJECT_SOURCE_DIR}/.deps/native" CACHE PATH "Where scripts/build-deps installed")
set(CUDATRACE_CUDA "${PROJECT_SOURCE_DIR}/.deps/cuda" CACHE PATH "The CUDA 13 toolkit")
# Only the generator of wrappers reads these. Code is compiled with the toolkit's own headers, since a newer
# cuda.h may rename a function to a version that older drivers lack.
set(CUDATRACE_NEWEST_HEADERS "${PROJECT_SOURCE_DIR}/.deps/headers-13.5/nvidia/cu13/include")
set(CUDATRACE_LIBRARY_HEADERS "${PROJECT_SOURCE_DIR}/.deps/library-headers-13.5")
if(NOT EXISTS "${CUDATRACE_DEPS}/lib/libunwind.a" OR NOT EXISTS "${CUDATRACE_CUDA}/include/cuda.h"
   OR NOT EXISTS "${CUDATRACE_NEWEST_HEADERS}/cuda.h" OR NOT EXISTS "${CUDATRACE_LIBRARY_HEADERS}/cudnn.h")
  message(FATAL_ERROR "libunwind, the CUDA toolkit or the newest CUDA headers are missing. Run scripts/setup first.")
endif()
set(CUDATRACE_NVCC "${CUDATRACE_CUDA}/bin/nvcc")

find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE "${CUDATRACE_CUDA}/include")

# Defines dep::NAME for libNAME.a, preferring a copy that scripts/build-deps made.
function(static_dependency name)
  find_library(${name}_archive lib${name}.a HINTS "${CUDATRACE_DEPS}/lib" REQUIRED)
  add_library(dep::${name} STATIC IMPORTED GLOBAL)
  set_target_properties(dep::${name} PROPERTIES IMPORTED_LOCATION "${${name}_archive}"
                        INTERFACE_INCLUDE_DIRECTORIES "${CUDATRACE_DEPS}/include")
endfunction()

foreach(name fmt unwind unwind-generic zstd lz4 z lzma bz2 dw elf unzip)
  static_dependency(${name})
endforeach()
