add_layer(driver ct_base cuda_headers)
