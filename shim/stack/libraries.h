// All that cudatrace knows of libraries and frameworks by their names, in one table.
#pragma once

#include <cstdint>
#include <string_view>

#include "stack/stack.h"

namespace cudatrace::libraries {

enum Trait : std::uint16_t {
  of_driver = 1 << 0,       // comes with the NVIDIA driver
  optional = 1 << 1,        // programs try it, and do without it
  for_some_gpus = 1 << 2,   // PyTorch links it whatever the GPU, and calls it only on those that it supports
  hides_launches = 1 << 3,  // launches kernels in ways that no hook sees
  binding = 1 << 4,         // hands a call on as it got it, and its status back
  caches_memory = 1 << 5,   // hands out parts of the blocks that it allocates
  interpreter = 1 << 6,     // CPython
  of_pytorch = 1 << 7,      // what links to it is an extension of PyTorch
  prebuilt = 1 << 8,        // a framework whose users pick one of its builds, rather than compile it
  runs_made_code = 1 << 9,  // the nameless Python code that it calls is code that it wrote
  runs_models = 1 << 10,    // models are written with it, and its own lines are none of a model's
  shares_memory = 1 << 11,  // hands what it allocates to other processes and to network cards
};

struct Library {
  std::string_view name;  // how the name starts or, with a $ after it, the whole name
  Owner owner;
  unsigned traits = 0;
  std::string_view symbols;  // how its exported names start; empty if they do not tell it apart
  // On PyPI, less the suffix for the CUDA version, or kDriver. Empty for a library whose failures to load
  // cudatrace leaves alone.
  std::string_view package;
};

constexpr std::string_view kDriver = "the driver";

// Null for a file that is not in the table.
const Library* find(std::string_view path);
// The one of NVIDIA's libraries that exports a name, or null.
const Library* exporter_of(std::string_view symbol);
// Whether a native or Python file has a trait, by its own name or by that of a folder above it.
bool has(std::string_view path, Trait trait);
// The same for a package, by the name that pip knows it by.
bool package_has(std::string_view name, Trait trait);

}  // namespace cudatrace::libraries
