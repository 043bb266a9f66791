add_layer(evidence ct_attribution ct_explain)
