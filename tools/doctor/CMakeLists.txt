add_subcommands(doctor ct_child ct_evidence ct_kernels)
