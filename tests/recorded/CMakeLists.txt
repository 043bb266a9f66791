# The preload, with one file more that saves each fault's evidence.
add_library(cudatrace_recorder SHARED recorder.cpp $<TARGET_OBJECTS:cudatrace_preload>)
add_dependencies(cudatrace_recorder cudatrace_preload)
foreach(property LINK_LIBRARIES LINK_OPTIONS LIBRARY_OUTPUT_DIRECTORY)
  get_target_property(value cudatrace_preload ${property})
  set_target_properties(cudatrace_recorder PROPERTIES ${property} "${value}")
endforeach()

add_executable(explain_evidence explain_evidence.cpp)
target_link_libraries(explain_evidence PRIVATE ct_explain ct_report)

add_python_tests(recorded)
