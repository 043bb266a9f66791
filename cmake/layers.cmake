# Builds the current folder's sources as the archive ct_NAME, linked to the given layers and libraries.
function(add_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(ct_${name} STATIC ${sources})
  target_link_libraries(ct_${name} PUBLIC ${ARGN})
endfunction()

# Makes TARGET part of the product, in FOLDER of both the build tree and the installed tree.
function(add_product target folder)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}"
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
  add_dependencies(product ${target})
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()
