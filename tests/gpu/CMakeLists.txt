add_python_tests(gpu)
