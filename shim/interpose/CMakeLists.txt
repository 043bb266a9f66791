# Adds to TARGET the table and the stubs of CUDA's entry points, and of those in the files that follow.
function(add_entry_points target)
  set(root "${PROJECT_SOURCE_DIR}")
  set(more "${root}/shim/interpose/more_prototypes.txt" ${ARGN})
  file(GLOB generator "${root}/scripts/generate_*.py" "${root}/scripts/call_*.py" "${root}/shim/processor/*.py")
  add_custom_command(
    OUTPUT api_table.cpp views.inc stubs.inc exports.map
    COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${root}/shim/processor" "${Python3_EXECUTABLE}" -B
            "${root}/scripts/generate_api.py" --compiler "${CMAKE_C_COMPILER}" --include "${CUDATRACE_NEWEST_HEADERS}"
            --more ${more} --out .
    DEPENDS ${generator} ${more} "${CUDATRACE_NEWEST_HEADERS}/cuda.h"
    VERBATIM)
  set(stubs "${root}/shim/processor/stubs_${CMAKE_SYSTEM_PROCESSOR}.S")
  set_source_files_properties("${stubs}" PROPERTIES OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/stubs.inc")
  target_sources(${target} PRIVATE api_table.cpp "${stubs}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${target} PRIVATE ct_interpose)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
endfunction()

add_custom_target(generated_api DEPENDS views.inc)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ct_interpose OBJECT ${sources})
add_dependencies(ct_interpose generated_api)
target_include_directories(ct_interpose PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(ct_interpose PUBLIC ct_instrument)
# For spare_heap.cpp.
target_link_options(ct_interpose INTERFACE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=free)

add_library(cudatrace_preload SHARED)
add_entry_points(cudatrace_preload)
set_target_properties(cudatrace_preload PROPERTIES OUTPUT_NAME cudatrace)
# It binds its own calls of dlsym and dlopen to itself, and is never unloaded: stubs and exit handlers
# point into it.
target_link_options(cudatrace_preload PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,nodelete
                    LINKER:--as-needed)
if(NOT CUDATRACE_SANITIZE)
  target_link_options(cudatrace_preload PRIVATE LINKER:-z,defs)
endif()
add_product(cudatrace_preload lib)

# cudart's errors as rows of {number, "name"}, for static_runtime.cpp.
file(READ "${CUDATRACE_NEWEST_HEADERS}/driver_types.h" text)
string(REGEX MATCHALL "\n +cudaError[A-Za-z0-9]+ += +[0-9]+" rows "${text}")
string(REGEX REPLACE "\n +([A-Za-z0-9]+) += +([0-9]+);?" "{\\2, \"\\1\"},\n" rows "${rows}")
file(CONFIGURE OUTPUT runtime_errors.inc CONTENT "${rows}")
