add_unit_tests(machine ct_machine)

# Libraries that are of interest only for where they look for others.
file(CONFIGURE OUTPUT empty.c CONTENT "")
function(library_with tag linker_flag)
  add_library(with_${tag} SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  target_link_options(with_${tag} PRIVATE LINKER:${linker_flag})
  set_target_properties(with_${tag} PROPERTIES BUILD_RPATH "$ORIGIN/../private")
  string(TOUPPER WITH_${tag} macro)
  target_compile_definitions(unit_machine PRIVATE ${macro}="$<TARGET_FILE:with_${tag}>")
  add_dependencies(unit_machine with_${tag})
endfunction()
library_with(rpath --disable-new-dtags)
library_with(runpath --enable-new-dtags)
