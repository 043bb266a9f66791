add_unit_tests(checks ct_checks)
