add_subcommands(status ct_machine)
