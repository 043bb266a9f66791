add_subcommands(report ct_document)
