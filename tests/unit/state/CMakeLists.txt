add_unit_tests(state ct_state)
