# Device code only. The command embeds it and loads it through the driver, so it needs no cudart.
execute_process(COMMAND "${CUDATRACE_NVCC}" --list-gpu-code OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" targets "${listed}")
list(SORT targets COMPARE NATURAL)
list(GET targets 0 oldest)
list(JOIN targets ",sm_" machine_code)
list(JOIN targets "," target_numbers)

# Compiles NAME.cu to NAME.ptx and NAME.fatbin.
#
# The toolkit cannot compile for old GPUs, and old drivers refuse its PTX version. So the PTX is
# declared as that of CUDA 10.0, for PTX_TARGET. The fatbin is assembled from that file, and the
# assembler rejects any instruction that the declaration does not allow. Nothing is compressed.
function(add_kernels name ptx_target)
  add_custom_command(
    OUTPUT ${name}.ptx ${name}.fatbin
    COMMAND "${CUDATRACE_NVCC}" -std=c++17 -ptx -arch=compute_${oldest} "${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu"
            "-Xcompiler=-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=" -o ${name}.new.ptx
    COMMAND "${CMAKE_COMMAND}" -DINPUT=${name}.new.ptx -DOUTPUT=${name}.ptx -DVERSION=6.3 -DTARGET=${ptx_target}
            -P "${CMAKE_CURRENT_SOURCE_DIR}/retarget_ptx.cmake"
    COMMAND "${CUDATRACE_NVCC}" -fatbin --compress-mode=none -arch=compute_${oldest} -code=sm_${machine_code}
            ${name}.ptx -o ${name}.fatbin
    DEPENDS ${name}.cu reference.h retarget_ptx.cmake
    VERBATIM)
  set(built "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  target_sources(ct_kernels PRIVATE "${built}.ptx" "${built}.fatbin")
  set_source_files_properties("${built}.ptx" "${built}.fatbin" PROPERTIES HEADER_FILE_ONLY ON)
  set_property(SOURCE images.S APPEND PROPERTY OBJECT_DEPENDS "${built}.ptx" "${built}.fatbin")
endfunction()

add_library(ct_kernels STATIC images.S)
target_include_directories(ct_kernels PRIVATE "${CMAKE_CURRENT_BINARY_DIR}" INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(ct_kernels INTERFACE CUDATRACE_KERNEL_TARGETS=${target_numbers})

add_kernels(validation sm_30)
add_kernels(tensor sm_70)
add_kernels(faults sm_30)
