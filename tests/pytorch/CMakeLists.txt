# The hooks on PyTorch, against its real wheels.
add_library(rest_of_cudart MODULE rest_of_cudart.cpp)
target_link_libraries(rest_of_cudart PRIVATE cuda_headers)
add_library(rest_of_driver MODULE rest_of_driver.cpp)
target_link_libraries(rest_of_driver PRIVATE ${CMAKE_DL_LIBS})
target_link_options(rest_of_driver PRIVATE LINKER:-soname,libnvidia-ml.so.1)
set_target_properties(rest_of_cudart rest_of_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/sim"
                      CXX_VISIBILITY_PRESET default)
add_dependencies(rest_of_cudart rest_of_driver sim_runtime sim_runtime_12)

set(kernels "${PROJECT_SOURCE_DIR}/tests/sim/kernels.cu")
add_custom_command(OUTPUT kernels.cubin DEPENDS "${kernels}" VERBATIM
                   COMMAND "${CUDATRACE_NVCC}" -cubin -arch=sm_90 "${kernels}" -o kernels.cubin)
add_custom_target(pytorch_kernels ALL DEPENDS kernels.cubin)

add_library(stand_in_one MODULE stand_in.cpp)
add_library(stand_in_two MODULE stand_in.cpp)
add_executable(stand_in_static stand_in.cpp)
target_compile_definitions(stand_in_static PRIVATE PROGRAM)
foreach(name one two static)
  target_compile_definitions(stand_in_${name} PRIVATE NAME="${name}")
  set_target_properties(stand_in_${name} PROPERTIES CXX_VISIBILITY_PRESET default ENABLE_EXPORTS ON)
endforeach()
# clang would otherwise call a library's own function directly.
target_compile_options(stand_in_one PRIVATE -fsemantic-interposition)
target_compile_options(stand_in_two PRIVATE -fsemantic-interposition)

add_python_tests(pytorch)
