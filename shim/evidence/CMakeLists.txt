add_layer(evidence ct_attribution ct_explain ct_snapshot)

set(scripts "${PROJECT_SOURCE_DIR}/scripts")
set(processor "${PROJECT_SOURCE_DIR}/shim/processor")
add_custom_command(
  OUTPUT library_table.cpp
  COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${processor}" "${Python3_EXECUTABLE}" -B "${scripts}/generate_libraries.py"
          --compiler "${CMAKE_C_COMPILER}" --include "${CUDATRACE_LIBRARY_HEADERS}" --cuda "${CUDATRACE_NEWEST_HEADERS}"
          --out library_table.cpp
  DEPENDS "${scripts}/generate_libraries.py" "${scripts}/library_facts.py" "${processor}/calling_convention.py"
          "${CUDATRACE_LIBRARY_HEADERS}/cudnn.h"
  VERBATIM)
target_sources(ct_evidence PRIVATE library_table.cpp)
