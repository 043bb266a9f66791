add_layer(machine ct_report ct_image ct_driver)
