add_unit_tests(stack ct_stack)
# Stacks differ most under the optimiser, and glibc's backtrace is the reference either way.
set_source_files_properties(shapes.cpp PROPERTIES COMPILE_OPTIONS "-O2;-g;-fno-optimize-sibling-calls")
target_sources(unit_stack PRIVATE shapes.cpp)
