// What the program has set up in a context that a replay needs to know. After a fault the driver does not
// tell.
#pragma once

#include <atomic>
#include <map>

#include "state/context.h"
#include "state/resources.h"

namespace cudatrace::state {

struct Limits {
  std::weak_ptr<Context> context;  // a reset ends it, but leaves its handle
  std::map<CUlimit, std::uint64_t> values;
};

constinit inline ByHandle<Limits> limits;  // by the context's handle
constinit inline std::atomic<bool> has_textures = false;

inline std::map<CUlimit, std::uint64_t> limits_of(const Context& context) {
  auto found = limits.find(reinterpret_cast<std::uintptr_t>(context.handle));
  return found && found->context.lock().get() == &context ? std::move(found->values)
                                                          : std::map<CUlimit, std::uint64_t>();
}

inline void set_limit(Context& context, CUlimit limit, std::uint64_t value) {
  Limits now{context.weak_from_this(), limits_of(context)};
  now.values[limit] = value;
  limits.add(reinterpret_cast<std::uintptr_t>(context.handle), now);
}

}  // namespace cudatrace::state
