# What may be shown of each kind of text that comes from the traced program.
add_layer(mask ct_report)
target_include_directories(ct_mask PUBLIC ..)
