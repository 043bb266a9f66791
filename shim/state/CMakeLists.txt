add_layer(state ct_machine ct_report ct_stack ct_driver)
