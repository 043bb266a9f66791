add_layer(snapshot ct_image)
