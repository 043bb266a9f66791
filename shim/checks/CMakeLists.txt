add_layer(checks ct_state)
