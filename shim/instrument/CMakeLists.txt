# The marker kernels: machine code for CUDA 13's drivers, and PTX that older ones can compile.
set(marker "${PROJECT_SOURCE_DIR}/kernels/marker.cu")
set(retarget "${PROJECT_SOURCE_DIR}/kernels/retarget_ptx.cmake")
add_custom_command(
  OUTPUT marker.fatbin marker_sm30.ptx marker_sm90.ptx
  COMMAND "${CUDATRACE_NVCC}" -fatbin --compress-mode=none -arch=all-major "${marker}" -o marker.fatbin
  COMMAND "${CUDATRACE_NVCC}" -ptx -arch=compute_75 "${marker}" -o marker_sm75.new.ptx
  COMMAND "${CUDATRACE_NVCC}" -ptx -arch=compute_90 "${marker}" -o marker_sm90.new.ptx
  COMMAND "${CMAKE_COMMAND}" -DINPUT=marker_sm75.new.ptx -DOUTPUT=marker_sm30.ptx -DVERSION=6.3 -DTARGET=sm_30 -P "${retarget}"
  COMMAND "${CMAKE_COMMAND}" -DINPUT=marker_sm90.new.ptx -DOUTPUT=marker_sm90.ptx -DVERSION=7.8 -DTARGET=sm_90 -P "${retarget}"
  # These fail if a kernel uses an instruction that the older target or version lacks.
  COMMAND "${CUDATRACE_NVCC}" -cubin -arch=sm_75 marker_sm30.ptx -o marker_sm30.cubin
  COMMAND "${CUDATRACE_NVCC}" -cubin -arch=sm_90 marker_sm90.ptx -o marker_sm90.cubin
  DEPENDS "${marker}" "${retarget}"
  VERBATIM)

add_layer(instrument ct_diagnose)
target_sources(ct_instrument PRIVATE marker_images.S)
set_source_files_properties(marker_images.S PROPERTIES OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/marker.fatbin"
                            INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
