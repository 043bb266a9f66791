add_python_tests(inspect)

add_executable(scan_bench EXCLUDE_FROM_ALL scan_bench.cpp)
target_link_libraries(scan_bench PRIVATE ct_machine)

set(base "${PROJECT_SOURCE_DIR}/shim/base")
file(GLOB readers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/shim/image/*.cpp")
add_fuzzer(fuzz_readers ${readers} "${base}/files.cpp" "${base}/memory.cpp" "${base}/text.cpp")
