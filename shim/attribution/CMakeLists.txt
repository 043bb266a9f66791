add_layer(attribution ct_state)
