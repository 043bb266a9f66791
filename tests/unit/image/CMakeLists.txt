add_unit_tests(image ct_machine)

# Something to load under another library's name.
file(CONFIGURE OUTPUT empty.c CONTENT "int unused;\n")
add_library(empty_library MODULE "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
add_dependencies(unit_image empty_library)
target_compile_definitions(unit_image PRIVATE EMPTY_LIBRARY="$<TARGET_FILE:empty_library>")
