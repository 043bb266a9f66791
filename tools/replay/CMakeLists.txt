add_subcommands(replay ct_child ct_evidence ct_snapshot)
