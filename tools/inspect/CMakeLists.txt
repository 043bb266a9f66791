add_subcommands(inspect ct_machine dep::unzip dep::z)
# The GPUs that are present come from doctor's survey.
target_link_libraries(only_inspect PRIVATE tool_doctor)
