add_python_tests(replay)

set(shim "${PROJECT_SOURCE_DIR}/shim")
add_fuzzer(fuzz_snapshot "${shim}/snapshot/manifest.cpp" "${shim}/snapshot/reader.cpp" "${shim}/snapshot/rules.cpp"
           "${shim}/image/source.cpp" "${shim}/base/files.cpp" "${shim}/base/memory.cpp" "${shim}/base/text.cpp"
           "${PROJECT_SOURCE_DIR}/tools/replay/address_plan.cpp")

add_unit_tests(replay ct_snapshot)
set(replay "${PROJECT_SOURCE_DIR}/tools/replay")
target_sources(unit_replay PRIVATE "${replay}/address_plan.cpp" "${replay}/exit_barrier.cpp" "${replay}/moves.cpp")
target_link_options(unit_replay PRIVATE LINKER:--wrap=close,--wrap=fstatvfs)  # to stage a full disk
target_compile_definitions(unit_replay PRIVATE CUBINS="${CMAKE_CURRENT_BINARY_DIR}")
foreach(capability 80 90)
  add_custom_command(OUTPUT ${capability}.cubin DEPENDS faults.cu VERBATIM
    COMMAND "${CUDATRACE_NVCC}" -G -cubin -arch=sm_${capability} "${CMAKE_CURRENT_SOURCE_DIR}/faults.cu" -o ${capability}.cubin)
  target_sources(unit_replay PRIVATE ${capability}.cubin)
endforeach()
target_include_directories(unit_replay PRIVATE "${PROJECT_SOURCE_DIR}/tools")
