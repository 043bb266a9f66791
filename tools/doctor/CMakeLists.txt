add_subcommands(doctor ct_machine ct_kernels)
