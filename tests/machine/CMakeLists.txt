add_library(cpu_gpu_driver SHARED cpu_gpu/driver.cpp cpu_gpu/kernels.cpp)
add_library(cpu_gpu_nvml SHARED cpu_gpu/nvml.cpp)
target_link_libraries(cpu_gpu_driver PRIVATE cuda_headers pthread)
target_include_directories(cpu_gpu_driver PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(cpu_gpu_driver PRIVATE -O2 -fno-semantic-interposition)
# The kernel `advance` has the name of a function of glibc.
target_link_options(cpu_gpu_driver PRIVATE LINKER:-Bsymbolic)
set_target_properties(cpu_gpu_driver PROPERTIES OUTPUT_NAME cuda)
set_target_properties(cpu_gpu_nvml PROPERTIES OUTPUT_NAME nvidia-ml)
set_target_properties(cpu_gpu_driver cpu_gpu_nvml PROPERTIES SUFFIX .so.1 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/cpu_gpu")

add_python_tests(machine)
