# Asking the driver from a child process, which `doctor` and `inspect` both do.
add_layer(child ct_driver)
target_include_directories(ct_child PUBLIC ..)
