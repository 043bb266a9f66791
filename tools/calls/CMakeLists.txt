add_subcommands(calls ct_log)
