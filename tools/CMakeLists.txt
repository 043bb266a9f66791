add_library(ct_command OBJECT main.cpp)
target_link_libraries(ct_command PUBLIC ct_base)
target_include_directories(ct_command PUBLIC .)

add_executable(cudatrace path.cpp)
target_link_libraries(cudatrace PRIVATE ct_command)
add_product(cudatrace bin)

# Builds the current folder's sources into the command. The target only_NAME is a command with just
# these subcommands, which builds faster.
function(add_subcommands name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(tool_${name} OBJECT ${sources})
  target_link_libraries(tool_${name} PUBLIC ct_command ${ARGN})
  target_link_libraries(cudatrace PRIVATE tool_${name})
  add_executable(only_${name} EXCLUDE_FROM_ALL)
  target_link_libraries(only_${name} PRIVATE ct_command tool_${name})
  set_target_properties(only_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder "${folder}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
