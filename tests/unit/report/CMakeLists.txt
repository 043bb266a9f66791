add_unit_tests(report ct_log)
