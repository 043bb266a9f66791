# One folder below the build tree's root, like the preload, so that it finds the symbolizer.
add_library(stack_probe SHARED probe.cpp)
target_link_libraries(stack_probe PRIVATE ct_stack)
target_link_options(stack_probe PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(stack_probe PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/probe")
add_dependencies(stack_probe symbolize)

add_executable(stack_bench EXCLUDE_FROM_ALL capture_bench.cpp ../unit/stack/shapes.cpp)
target_include_directories(stack_bench PRIVATE ../unit/stack)
target_compile_options(stack_bench PRIVATE -fno-optimize-sibling-calls)
target_link_libraries(stack_bench PRIVATE ct_stack)

add_python_tests(stack)
