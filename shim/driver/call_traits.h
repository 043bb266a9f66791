// What is true of a call. scripts/call_traits.py gives each entry point its traits, by these names.
#pragma once

#include <cstdint>

namespace cudatrace::driver {

enum class Trait : std::uint8_t {
  starts,         // cuInit
  launches,       // a kernel
  from_chevrons,  // <<<>>> may be behind it, which drops the result
  allocates,      // memory
  reserves,       // addresses
  frees,
  of_host_memory,  // what it allocates or frees is pinned
  copies,
  fills,  // a memset
  loads_code,
  cleans_up,          // a static cudart calls it at exit
  destroys,           // the object that it is given
  needs_one_context,  // for all its handles
  asks_context,
  asks_pointer,
  asks_capture,
  begins_capture,
  ends_capture,
  takes_last_error,  // and clears it
  reads_last_error,
  names_error,
  always_answers,  // whatever error it returns is an answer, not a failure
};

struct Traits {
  std::uint32_t bits = 0;

  constexpr bool has(Trait trait) const { return (bits >> static_cast<unsigned>(trait) & 1) != 0; }
};

template <typename... Each>
constexpr Traits traits(Each... each) {
  return {((1U << static_cast<unsigned>(each)) | ... | 0U)};
}

}  // namespace cudatrace::driver
