add_unit_tests(doctor ct_child)
set(doctor "${PROJECT_SOURCE_DIR}/tools/doctor")
target_sources(unit_doctor PRIVATE "${doctor}/kernel_log.cpp" "${doctor}/self_test.cpp")
target_include_directories(unit_doctor PRIVATE "${doctor}")
