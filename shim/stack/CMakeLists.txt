add_layer(stack ct_base dep::unwind)
