// Turns a refused call's arguments, the structs behind them and the limits on them into named values.
#pragma once

#include <span>

#include "evidence/records.h"

namespace cudatrace::evidence {

// One argument.
struct Given {
  std::string_view name;
  std::uint64_t value = 0;
  const void* whole = nullptr;  // a struct that was passed by value
};

// False for errors that say nothing of the arguments, of which healthy programs have many.
bool may_break_rule(int code);
std::vector<explain::Request> read_requests(std::string_view call, std::span<const Given> arguments,
                                            int code);
// Adds what takes long: the places of allocations, and the names of the host's variables.
void complete_requests(std::vector<explain::Request>& requests, Places& places);

}  // namespace cudatrace::evidence
