add_layer(report ct_stack ct_base)
