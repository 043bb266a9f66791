# The Markdown report, which `run` and `report` both write.
add_layer(document ct_log)
