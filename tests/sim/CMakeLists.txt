# The simulated driver and runtimes, in sim/ of the build tree. docs/testing.md describes them.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/sim")
set(CMAKE_CXX_VISIBILITY_PRESET default)
add_compile_options(-O1 -fno-semantic-interposition)
include_directories(. "${CMAKE_CURRENT_BINARY_DIR}")

# Writes SIM_ERROR(name) for each enumerator of a toolkit header that matches.
function(list_errors output header pattern)
  file(READ "${CUDATRACE_CUDA}/include/${header}" text)
  string(REGEX MATCHALL "\n +(${pattern}) += +[0-9]" rows "${text}")
  string(REGEX REPLACE "\n +([A-Za-z0-9_]+) += +[0-9];?" "SIM_ERROR(\\1)\n" rows "${rows}")
  file(CONFIGURE OUTPUT ${output} CONTENT "${rows}")
endfunction()
list_errors(driver_errors.inc cuda.h "CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+")
list_errors(runtime_errors.inc driver_types.h "cudaSuccess|cudaError[A-Za-z0-9]+")

# Like the real libraries, these never call back into a preload.
function(sim_library target name soname_version exports)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${soname_version})
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete "LINKER:--version-script=${exports}")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(sim_driver SHARED ${sources})
target_link_libraries(sim_driver PUBLIC cuda_headers PRIVATE pthread)
target_link_options(sim_driver PRIVATE LINKER:-z,relro)  # kernel_module.cpp seals the table of imports again
sim_library(sim_driver cuda 1 "${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map")

add_library(sim_runtime_common OBJECT runtime/graph.cpp runtime/launch.cpp runtime/memory.cpp
            runtime/runtime.cpp runtime/stream.cpp)
target_link_libraries(sim_runtime_common PUBLIC cuda_headers ${CMAKE_DL_LIBS})

function(sim_runtime target type version)
  add_library(${target} ${type} runtime/version.cpp)
  target_compile_definitions(${target} PRIVATE SIM_RUNTIME_VERSION=${version})
  target_link_libraries(${target} PUBLIC cuda_headers PRIVATE sim_runtime_common)
  add_dependencies(${target} sim_driver)
  if(type STREQUAL SHARED)
    math(EXPR major "${version} / 1000")
    configure_file(runtime/exports.map.in exports${major}.map)
    sim_library(${target} cudart ${major} "${CMAKE_CURRENT_BINARY_DIR}/exports${major}.map")
  endif()
endfunction()
sim_runtime(sim_runtime SHARED 13000)
sim_runtime(sim_runtime_12 SHARED 12080)
sim_runtime(sim_runtime_static STATIC 13000)

# The static runtime behind a row of functions that cudatrace takes for a real cudart's.
file(READ "${CUDATRACE_CUDA}/include/cuda_runtime_api.h" text)
string(REGEX MATCHALL "CUDARTAPI cuda[A-Za-z0-9]+\\(" names "${text}")
string(REGEX REPLACE "CUDARTAPI |\\(" "" names "${names};cudaMemcpy_ptds")
list(REMOVE_DUPLICATES names)
list(JOIN names "," listed)
configure_file(runtime/front.S.in front.S)
list(TRANSFORM names PREPEND "LINKER:--wrap=")
sim_runtime(sim_runtime_followed STATIC 13000)
target_sources(sim_runtime_followed INTERFACE "${CMAKE_CURRENT_BINARY_DIR}/front.S")
target_link_options(sim_runtime_followed INTERFACE ${names} LINKER:--whole-archive $<TARGET_FILE:sim_runtime_followed>
                    LINKER:--no-whole-archive)
