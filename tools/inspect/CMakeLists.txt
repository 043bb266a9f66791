add_subcommands(inspect ct_child ct_machine dep::unzip dep::z)
