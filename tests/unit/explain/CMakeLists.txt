add_unit_tests(explain ct_explain)
add_python_tests(explain)
