// CUDA's entry points as data, generated from the toolkit's headers by scripts/generate_api.py.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "driver/call_traits.h"
#include "driver/objects.h"
#include "driver/status.h"

namespace cudatrace::interpose {

using driver::Family;

// The calls that share a hook and a view of their arguments; see hook.h.
enum class Group : std::uint8_t;

// How a call reached us, which decides where it goes on to.
enum class Route : std::uint8_t {
  linked,        // by a symbol without a version
  runtime_10_0,  // by a symbol with cudart's version
  runtime_10_1,
  runtime_10_2,
  runtime_11,
  runtime_12,
  runtime_13,
  looked_up,            // by a pointer from dlsym or cuGetProcAddress
  looked_up_elsewhere,  // likewise, where a second library has the same function
};

enum class ParameterKind : std::uint8_t {
  integer,  // 32 bits, signed
  natural,  // 32 bits, unsigned
  size,     // 64 bits
  address,
  stream,
  text,
  dimensions,
  direction,  // of a copy
  opaque,     // a struct passed by value
  integer_out,
  size_out,
  address_out,
};

// What a parameter means to the diagnosis of any call.
enum class Role : std::uint8_t {
  none,
  device,
  peer,
  bytes,
  destination,
  device_destination,
  source,
  device_source
};

// Arrays rather than pointers, so that loading the library has nothing here to relocate.
struct Parameter {
  char name[40];
  ParameterKind kind;
  Role role;
  std::uint8_t word;                             // its place in CallWords
  driver::Object object = driver::Object::none;  // that it is a handle to
};

extern const Parameter kParameters[];

struct Entry {
  char name[72];  // as exported: cuMemcpyHtoD_v2_ptds
  char base[64];  // as programs write it: cuMemcpyHtoD
  Family family;
  Group group;
  std::uint16_t first_parameter;
  std::uint8_t parameter_count;
  std::array<std::int8_t, 8> places;  // of the view's fields among the parameters, where its calls differ
  std::int8_t stream_word;            // -1 if it takes no stream
  std::uint8_t stack_words;           // that its stub passes on
  std::uint8_t changed_in;            // in a cudart before this major version, it has other parameters
  bool per_thread;                    // stream 0 means the per-thread stream
  driver::Traits traits;
  std::array<std::uint16_t, 3> answers;  // errors that healthy programs expect of it

  std::span<const Parameter> parameters() const { return {kParameters + first_parameter, parameter_count}; }
  std::size_t index() const;
};

constexpr std::size_t kMostEntries = 4096;
extern const Entry kEntries[];  // sorted by base name
extern const std::size_t kEntryCount;

inline std::size_t Entry::index() const { return this - kEntries; }

std::span<const Entry> entries_with_base(std::string_view base);
// By exported name. Null for a function that we do not know.
const Entry* find_entry(std::string_view name);

}  // namespace cudatrace::interpose
