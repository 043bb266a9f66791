find_package(GTest REQUIRED)
set(CUDATRACE_TEST_PYTHON "${PROJECT_SOURCE_DIR}/.deps/venv/bin/python")

# Builds the current folder's *_test.cpp as the GoogleTest program unit_NAME.
function(add_unit_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(unit_${name} ${sources})
  target_link_libraries(unit_${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_options(unit_${name} PRIVATE -O0)
  add_test(NAME unit.${name} COMMAND unit_${name})
endfunction()

# Runs each test_*.py of the current folder with pytest, as the test GROUP.NAME.
function(add_python_tests group)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file ${files})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name "${file}")
    add_test(NAME ${group}.${name} COMMAND "${CUDATRACE_TEST_PYTHON}" -m pytest -q -rs "${file}")
    set_tests_properties(${group}.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1500
                         ENVIRONMENT "CUDATRACE_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endfunction()

# Builds the current folder's NAME.cpp and the given sources as the libFuzzer program NAME. libFuzzer comes
# with clang, so they are compiled a second time, whatever the project's compiler.
find_program(CUDATRACE_CLANG clang++ REQUIRED)
function(add_fuzzer name)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  foreach(source ${ARGN} "${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp")
    get_filename_component(stem "${source}" NAME_WE)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/fuzz_${stem}.o")
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
      COMMAND "${CUDATRACE_CLANG}" -std=c++20 -gline-tables-only ${sanitizers} -D_GLIBCXX_ASSERTIONS
              "-I${PROJECT_SOURCE_DIR}/shim" "-I${PROJECT_SOURCE_DIR}/tools" "-I${CUDATRACE_DEPS}/include"
              -MD -MF "${object}.d" -c "${source}" -o "${object}")
    list(APPEND objects "${object}")
  endforeach()
  add_custom_command(OUTPUT ${name} DEPENDS ${objects} VERBATIM
    COMMAND "${CUDATRACE_CLANG}" ${sanitizers} ${objects} $<TARGET_FILE:dep::fmt> $<TARGET_FILE:dep::zstd>
            $<TARGET_FILE:dep::lz4> -o ${name})
  add_custom_target(${name}_program ALL DEPENDS ${name})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder "${folder}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
