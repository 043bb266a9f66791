// Where the variables of a loaded module lie, after a fault has ended the driver's answers.
//
// The driver's record of a function leads to that of its module, and that to a table with a row for each
// symbol of the cubin. A row starts with its name, and has the address just before the size. On driver 580
// these are word 4 of the function, word 6 of the module, and words 5 and 6 of a row of 13. Nothing promises
// that, so the places are searched for, each row is checked against the cubin, and no pointer is trusted.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace cudatrace::evidence {

struct CubinVariable {
  std::uint32_t symbol = 0;  // its index in the table of symbols
  std::string_view name;
  std::uint64_t bytes = 0;
};

// One address for each of `variables`, or 0 where it is not found. `function` is a CUfunction of that module.
std::vector<std::uint64_t> variable_addresses(const void* function, std::span<const CubinVariable> variables);

}  // namespace cudatrace::evidence
