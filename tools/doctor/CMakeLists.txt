add_subcommands(doctor ct_evidence ct_kernels)
