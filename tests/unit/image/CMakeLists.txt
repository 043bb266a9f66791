add_unit_tests(image ct_machine)
