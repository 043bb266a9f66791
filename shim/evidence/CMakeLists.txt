add_layer(evidence ct_state)
