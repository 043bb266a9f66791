// CUDA libraries that failed to load, or that clash with each other.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/cuda_library.h"
#include "machine/library_search.h"
#include "report/finding.h"

namespace cudatrace::machine {

// Explains a dlerror() text that concerns a CUDA library; `requester` is the file that called dlopen.
// A library that was simply not found gives a `library-missing` note, since programs try several
// names; its repeat key is the name. One that was found and could not be linked gives a warning.
std::optional<Finding> explain_load_failure(std::string_view message, const std::string& requester);
// The same in a process that is described, and need not be this one.
std::optional<Finding> explain_load_failure(std::string_view message, const std::string& requester,
                                            const std::vector<std::string>& loaded_paths,
                                            const LibrarySearch& search);

// `library-conflict` findings among the loaded files, which are in load order, each with a repeat key.
std::vector<Finding> find_conflicts(const std::vector<std::string>& loaded_paths,
                                    const LibrarySearch& search = LibrarySearch::of_this_process());

}  // namespace cudatrace::machine
