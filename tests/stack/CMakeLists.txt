# One folder below the build tree's root, like the preload, so that it finds the symbolizer.
add_library(stack_probe SHARED probe.cpp)
target_link_libraries(stack_probe PRIVATE ct_stack)
target_link_options(stack_probe PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(stack_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/probe")
add_dependencies(stack_probe symbolize)

add_python_tests(stack)
