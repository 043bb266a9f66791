add_layer(base dep::fmt ${CMAKE_DL_LIBS} pthread)
target_sources(ct_base PRIVATE ../processor/code_${CMAKE_SYSTEM_PROCESSOR}.cpp)
target_include_directories(ct_base PUBLIC "${PROJECT_SOURCE_DIR}/shim")
target_compile_definitions(ct_base PUBLIC CUDATRACE_VERSION="${PROJECT_VERSION}")
