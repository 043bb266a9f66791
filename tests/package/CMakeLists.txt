add_python_tests(package)
