add_subcommands(run ct_document ct_image)
