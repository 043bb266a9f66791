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

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder "${folder}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
