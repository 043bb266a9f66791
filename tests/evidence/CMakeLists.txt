# The collectors of evidence: `collect` against a driver, and unit tests on real cubins.
set(output "${PROJECT_BINARY_DIR}/evidence")
file(MAKE_DIRECTORY "${output}")

# Compiles SOURCE with nvcc and the remaining flags to NAME in evidence/ of the build tree.
function(device_image name source)
  add_custom_command(OUTPUT "${output}/${name}" DEPENDS "${source}" VERBATIM
                     COMMAND "${CUDATRACE_NVCC}" ${ARGN} "${source}" -o "${output}/${name}")
  set(images ${images} "${output}/${name}" PARENT_SCOPE)
endfunction()

set(kernels "${PROJECT_SOURCE_DIR}/tests/sim/kernels.cu")
set(shapes "${CMAKE_CURRENT_SOURCE_DIR}/shapes.cu")
device_image(kernels.cubin "${kernels}" -cubin -lineinfo -arch=sm_90)
device_image(kernels.ptx "${kernels}" -ptx -lineinfo -arch=compute_75)
device_image(sm_80.cubin "${shapes}" -cubin -lineinfo -arch=sm_80)
device_image(sm_90.cubin "${shapes}" -cubin -lineinfo -arch=sm_90)
device_image(sm_120.cubin "${shapes}" -cubin -lineinfo -arch=sm_120)
device_image(debug.cubin "${shapes}" -cubin -G -arch=sm_90 -Xptxas=--suppress-stack-size-warning)
device_image(linked.cubin "${shapes}" -cubin -dlink -rdc=true -lineinfo -arch=sm_90 -Xnvlink=--suppress-stack-size-warning)
device_image(packed.fatbin "${shapes}" -fatbin --compress-mode=size -gencode arch=compute_80,code=sm_80 -gencode arch=compute_80,code=sm_90)
add_custom_target(evidence_images DEPENDS ${images})

add_executable(collect collect.cpp)
target_link_libraries(collect PRIVATE ct_evidence)
target_compile_options(collect PRIVATE -O0)
set_target_properties(collect PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${output}")
add_dependencies(collect evidence_images sim_driver)

add_unit_tests(evidence ct_evidence)
add_dependencies(unit_evidence evidence_images sim_driver)
target_compile_definitions(unit_evidence PRIVATE IMAGES="${output}" SHAPES="${shapes}" SIM_DRIVER="$<TARGET_FILE:sim_driver>")
add_python_tests(evidence)
