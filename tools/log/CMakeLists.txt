# The log reader, which several subcommands share.
add_layer(log ct_mask ct_report dep::z)
target_include_directories(ct_log PUBLIC ..)
