add_layer(explain ct_stack ct_driver)
