add_python_tests(bench)
