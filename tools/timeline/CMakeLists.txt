add_subcommands(timeline ct_log)
