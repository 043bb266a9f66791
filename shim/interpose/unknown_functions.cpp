#include "interpose/unknown_functions.h"

#include <algorithm>

#include "base/loaded.h"
#include "interpose/targets.h"
#include "stack/loader.h"
#include "state/unknown_work.h"

namespace cudatrace::interpose {

constinit std::array<std::atomic<void*>, kUnknownStubs> ct_unknown_targets{};

namespace {

constinit std::atomic<std::uint64_t> checked_generation = 0;

// The driver exports these for NVIDIA's own libraries. No header declares them, and they queue nothing.
bool is_private_helper(std::string_view name) {
  constexpr std::array kNames = {"cuDriverGetGpuCodeIsaVersion", "cuEGLApiInit", "cuMemGetAttribute",
                                 "cuMemGetAttribute_v2"};
  return std::ranges::count(kNames, name) != 0;
}

}  // namespace

bool is_unknown_driver_name(std::string_view name) {
  return name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z' &&
         find_entry(name) == nullptr && !is_private_helper(name);
}

void* wrap_unknown(std::string_view name, void* function) {
  if (is_private_helper(name)) return function;
  // A newer way of looking functions up would hand out even the known ones without stubs.
  if (!name.starts_with("cuGetProcAddress")) {
    for (std::size_t i = 0; i < kUnknownStubs; ++i) {
      if (claim(ct_unknown_targets[i], function)) return ct_unknown_stubs + i * kUnknownStubBytes;
    }
  }
  state::note_unseen_calls();
  return function;
}

// Other libraries have such names too, as cuFile does.
void note_unwrapped(std::string_view name) {
  stack::LoadedImage::for_each([&](const stack::LoadedImage& image) {
    if (is_driver(image.loaded_as()) && image.symbol(name).begin != 0) state::note_unseen_calls();
  });
}

void check_linked_functions() {
  const std::uint64_t generation = load_generation();
  if (checked_generation == generation) return;
  state::set_library_check(check_linked_functions);
  stack::LoadedImage::for_each([](const stack::LoadedImage& image) {
    for (const std::string_view name : image.imports("cu")) {
      if (is_unknown_driver_name(name)) note_unwrapped(name);
    }
  });
  checked_generation = generation;
}

}  // namespace cudatrace::interpose
