add_subcommands(diff ct_log)
