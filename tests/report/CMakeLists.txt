# In bin/, from where it finds the symbolizer.
add_executable(reporter reporter.cpp)
target_link_libraries(reporter PRIVATE ct_report)
target_compile_options(reporter PRIVATE -O0 -g1)
set_target_properties(reporter PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_python_tests(report)
