// Functions of the driver that are newer than our table. Any of them may queue work or begin a capture.
//
// Those of a newer cudart need nothing, since it does its work through the driver's.
#pragma once

#include <string_view>

namespace cudatrace::interpose {

// Whether the name has the form of the driver's, and is not in the table.
bool is_unknown_driver_name(std::string_view name);

// A stub that notes each call and leads to `function`. Looking a function up casts no doubt by itself.
void* wrap_unknown(std::string_view name, void* function);

// The program has been given the function of this name without a stub. That counts if the driver has one.
void note_unwrapped(std::string_view name);

// Looks for files that are linked to an unknown function. Costs little unless the set of files has changed.
void check_linked_functions();

}  // namespace cudatrace::interpose
