add_layer(image ct_base dep::zstd dep::lz4)
