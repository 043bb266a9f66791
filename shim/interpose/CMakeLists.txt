set(generator "${PROJECT_SOURCE_DIR}/scripts/generate_api.py")
add_custom_command(
  OUTPUT api_table.inc api_count.h stubs.inc exports.map
  COMMAND Python3::Interpreter "${generator}" --compiler "${CMAKE_C_COMPILER}" --include "${CUDATRACE_NEWEST_HEADERS}"
          --more "${CMAKE_CURRENT_SOURCE_DIR}/more_prototypes.txt" --out .
  DEPENDS "${generator}" "${PROJECT_SOURCE_DIR}/scripts/call_traits.py" more_prototypes.txt "${CUDATRACE_NEWEST_HEADERS}/cuda.h"
  VERBATIM)
add_custom_target(generated_api DEPENDS api_count.h)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cudatrace_preload SHARED ${sources} abi_${CMAKE_SYSTEM_PROCESSOR}.S)
add_dependencies(cudatrace_preload generated_api)
set_source_files_properties(abi_${CMAKE_SYSTEM_PROCESSOR}.S PROPERTIES OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/stubs.inc")
set_target_properties(cudatrace_preload PROPERTIES OUTPUT_NAME cudatrace)
target_include_directories(cudatrace_preload PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(cudatrace_preload PRIVATE ct_instrument)
# It binds its own calls of dlsym and dlopen to itself, and is never unloaded: stubs and exit handlers
# point into it.
target_link_options(cudatrace_preload PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map"
                    LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--as-needed)
if(NOT CUDATRACE_SANITIZE)
  target_link_options(cudatrace_preload PRIVATE LINKER:-z,defs)
endif()
add_product(cudatrace_preload lib)
