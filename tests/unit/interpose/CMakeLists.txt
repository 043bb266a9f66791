add_unit_tests(interpose)
add_entry_points(unit_interpose "${CMAKE_CURRENT_SOURCE_DIR}/prototypes.txt")
