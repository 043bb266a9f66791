add_python_tests(releases)
