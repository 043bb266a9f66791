// Changes a loaded file's code while other threads may be running it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "base/loaded.h"

namespace cudatrace {

// `edit` gets a copy of `code`, which then takes its place in one step. Returns false, with nothing changed,
// if the file is gone or the system forbids it.
bool replace_code(const LoadedFile& file, std::span<const std::uint8_t> code,
                  const std::function<void(std::uint8_t* copy)>& edit);

}  // namespace cudatrace
