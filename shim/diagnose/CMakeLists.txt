add_layer(diagnose ct_evidence)
