add_python_tests(inspect)

add_executable(scan_bench EXCLUDE_FROM_ALL scan_bench.cpp)
target_link_libraries(scan_bench PRIVATE ct_machine)

# libFuzzer comes with clang, so the readers are compiled a second time, whatever the project's compiler.
find_program(CUDATRACE_CLANG clang++ REQUIRED)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
file(GLOB readers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/shim/image/*.cpp")
set(base "${PROJECT_SOURCE_DIR}/shim/base")
foreach(source ${readers} "${base}/files.cpp" "${base}/memory.cpp" "${base}/text.cpp" "${CMAKE_CURRENT_SOURCE_DIR}/fuzz_readers.cpp")
  get_filename_component(name "${source}" NAME_WE)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/fuzz_${name}.o")
  add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
    COMMAND "${CUDATRACE_CLANG}" -std=c++20 -gline-tables-only ${sanitizers} -D_GLIBCXX_ASSERTIONS
            "-I${PROJECT_SOURCE_DIR}/shim" "-I${CUDATRACE_DEPS}/include" -MD -MF "${object}.d" -c "${source}" -o "${object}")
  list(APPEND objects "${object}")
endforeach()
add_custom_command(OUTPUT fuzz_readers DEPENDS ${objects} VERBATIM
  COMMAND "${CUDATRACE_CLANG}" ${sanitizers} ${objects} $<TARGET_FILE:dep::fmt> $<TARGET_FILE:dep::zstd>
          $<TARGET_FILE:dep::lz4> -o fuzz_readers)
add_custom_target(fuzzer ALL DEPENDS fuzz_readers)
