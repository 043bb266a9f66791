// A call that was given a handle which is dead, another context's, or none at all.
#include "explain/bad_handle.h"

#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

using driver::Fate;
using driver::Object;
using driver::Trait;

struct Words {
  std::string_view noun;
  std::string_view make = "create";
  std::string_view made = "created";
  std::string_view end = "destroy";
  std::string_view ended = "destroyed";
};

Words words_for(Object kind) {
  constexpr auto kWords = std::to_array<Words>({
      {"handle"},
      {"stream"},
      {"event"},
      {"module", "load", "loaded", "unload", "unloaded"},
      {"library", "load", "loaded", "unload", "unloaded"},
      {"kernel", "look up", "looked up", "unload", "unloaded"},
      {"graph"},
      {"executable graph", "instantiate", "instantiated"},
      {"context"},
      {"IPC handle", "export", "exported"},
  });
  return kWords.at(static_cast<std::size_t>(kind));
}

// "its event, created at app.cu:5,".
std::string subject(const Handle& handle) {
  const Words words = words_for(handle.kind);
  if (handle.implied) return handle.kind == Object::context ? "the current context" : "the default stream";
  if (!handle.made) return fmt::format("its {}", words.noun);
  return fmt::format("its {}, {} at {},", words.noun, words.made, handle.made.place);
}

void relate_making(Cause& cause, const Handle& handle) {
  if (handle.made) cause.related.push_back({"made at", handle.made.stack});
}

struct Telling {
  std::string what;
  std::string fix;
  std::string_view role;  // of the call that ended it
};

Telling tell_destroyed(const Handle& handle, const Site& call, bool destroys) {
  const Words words = words_for(handle.kind);
  const std::string& place = handle.ended.place;
  const std::string_view role = words.ended;
  if (!destroys) {
    return {fmt::format("was {} at {}", words.ended, place),
            fmt::format("Do not {} the {} at {} before its last use, or {} a new one before {}.", words.end,
                        words.noun, place, words.make, call.place),
            role};
  }
  return {
      fmt::format("was already {} at {}", words.ended, place),
      place == call.place
          ? fmt::format("Let the call at {} {} each {} only once; if it is in a destructor, look for a copy "
                        "of the owner.",
                        place, words.end, words.noun)
          : fmt::format("Keep only one of the calls at {} and {}.", place, call.place),
      role};
}

Telling tell_unloaded(const Handle& handle, const Site& call) {
  const std::string& place = handle.ended.place;
  return {
      fmt::format("went with the code that was unloaded at {}", place),
      fmt::format("Move the unload at {} to after the last use, or load the code and look the {} up again "
                  "before {}.",
                  place, words_for(handle.kind).noun, call.place),
      "unloaded"};
}

Telling tell_lost_context(const Handle& handle, const Site& call, bool destroys) {
  const Words words = words_for(handle.kind);
  const std::string& place = handle.ended.place;
  const bool reset = handle.fate == Fate::reset;
  const bool released = handle.fate == Fate::released;
  const std::string_view role = reset ? "reset at" : released ? "released" : "destroyed";
  const std::string step = fmt::format("the {} at {}",
                                       reset      ? "reset"
                                       : released ? "release"
                                                  : "call",
                                       place);
  const std::string what = reset ? "died in the device reset at " + place
                           : released
                               ? "died when the primary context was released for the last time at " + place
                               : "died with its context, which was destroyed at " + place;
  if (destroys) {
    return {what,
            fmt::format("Move {} to after the call at {}, or leave that call out: the {} is gone already.",
                        step, call.place, words.noun),
            role};
  }
  return {what,
          handle.kind == Object::context
              ? fmt::format("Move {} to after the last use, or retain the primary context again before {}.",
                            step, call.place)
              : fmt::format("Move {} to after the last use, or {} the {} again after it.", step, words.make,
                            words.noun),
          role};
}

Telling tell_never_made(const Handle& handle, const Site& call) {
  const Words words = words_for(handle.kind);
  if (handle.kind == Object::ipc) {
    return {
        "is all zeros",
        fmt::format("Check that the export succeeded, and that all 64 bytes arrive before {}.", call.place)};
  }
  const std::string what =
      handle.fate == Fate::null ? "is null"
      : handle.fate == Fate::wild
          ? fmt::format("{:#x} is not the address of anything, so CUDA did not make it", handle.value)
          : fmt::format("{:#x} was probably never {}: no call that cudatrace saw returned it", handle.value,
                        words.made);
  return {what, fmt::format("Check that the {} is {} before {}, and that this succeeds.", words.noun,
                            words.made, call.place)};
}

Telling tell(const Handle& handle, const Site& call, bool destroys) {
  if (handle.fate == Fate::destroyed) return tell_destroyed(handle, call, destroys);
  if (handle.fate == Fate::unloaded) return tell_unloaded(handle, call);
  if (driver::has_ended(handle.fate)) return tell_lost_context(handle, call, destroys);
  if (handle.fate != Fate::exported) return tell_never_made(handle, call);
  return {
      "comes from this same process, and only another may open it",
      fmt::format("In this process, use the pointer or event that was exported at {} instead of opening its "
                  "handle at {}.",
                  handle.made.place, call.place)};
}

bool is_dead(const Failure& failure, const Handle& handle) {
  if (!handle.implied) return driver::has_ended(handle.fate) || handle.fate == Fate::exported;
  return driver::has_ended(handle.fate) &&
         (failure.code == CUDA_ERROR_CONTEXT_IS_DESTROYED || failure.code == CUDA_ERROR_INVALID_CONTEXT);
}

bool is_no_handle(const Failure& failure, const Handle& handle) {
  const bool refused = failure.code == CUDA_ERROR_INVALID_HANDLE || failure.code == CUDA_ERROR_INVALID_VALUE;
  const bool cannot_open = handle.kind == Object::ipc && failure.code == CUDA_ERROR_INVALID_CONTEXT;
  return handle.fate == Fate::wild || (handle.fate == Fate::null && (refused || cannot_open));
}

// The driver reads a context out of whatever a false event points to, and has no error for a false graph.
bool was_never_seen(const Failure& failure, const Handle& handle) {
  const int code = failure.code;
  return handle.fate == Fate::unseen &&
         (code == CUDA_ERROR_INVALID_HANDLE || code == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
          (code == CUDA_ERROR_INVALID_CONTEXT && handle.kind == Object::event) ||
          (code == CUDA_ERROR_INVALID_VALUE && handle.kind == Object::executable));
}

std::string deed_of(const Failure& failure) {
  return fmt::format("{} failed (error {})", failure.described, failure.call.code);
}

std::optional<Cause> blame_first(const Failure& failure, bool (*is_bad)(const Failure&, const Handle&)) {
  for (const Handle& each : failure.earlier.handles) {
    if (is_bad(failure, each))
      return blame_handle(each, deed_of(failure), failure.site, failure.has(Trait::destroys));
  }
  return std::nullopt;
}

Cause blame_stranger(const Failure& failure, const Handle& stranger, const Handle& host) {
  const Words words = words_for(stranger.kind);
  const bool other_gpu = stranger.device != host.device;
  Cause cause{.id = FindingId::bad_handle, .kind = fmt::format("{} of another context", words.noun)};
  if (other_gpu) {
    cause.summary = fmt::format("{} because {} belongs to GPU {}, but {} is on GPU {}", deed_of(failure),
                                subject(stranger), stranger.device, subject(host), host.device);
  } else {
    cause.summary = fmt::format("{} because {} is in another context of GPU {} than {}", deed_of(failure),
                                subject(stranger), host.device, subject(host));
    if (cause.summary.ends_with(',')) cause.summary.pop_back();
  }
  const std::string home = other_gpu ? fmt::format("GPU {}", stranger.device) : "its own context";
  cause.fix = fmt::format("Make {} current before you {} the {} at {}, or use it only with {} at {}.",
                          other_gpu ? fmt::format("GPU {}", host.device) : "the same context", words.make,
                          words.noun, stranger.made.place, home, failure.site.place);
  relate_making(cause, stranger);
  relate_making(cause, host);
  return cause;
}

// The handles come in the order of the arguments, and then the current context. That matters only to a
// launch whose kernel fits any context, and only if it is another GPU's.
std::optional<Cause> mixed_contexts(const Failure& failure) {
  if (failure.code != CUDA_ERROR_INVALID_HANDLE || !failure.has(Trait::needs_one_context))
    return std::nullopt;
  const Handle* first = nullptr;
  for (const Handle& each : failure.earlier.handles) {
    if (each.context == 0) continue;
    if (each.implied && each.kind == Object::context &&
        !(failure.has(Trait::launches) && first != nullptr && first->kind == Object::stream &&
          first->device != each.device)) {
      continue;
    }
    if (first == nullptr) first = &each;
    if (each.context != first->context)
      return first->implied ? blame_stranger(failure, each, *first) : blame_stranger(failure, *first, each);
  }
  return std::nullopt;
}

}  // namespace

Cause blame_handle(const Handle& handle, std::string_view deed, const Site& call, bool destroys) {
  const Telling telling = tell(handle, call, destroys);
  Cause cause{.id = FindingId::bad_handle,
              .kind = fmt::format("{} {}", words_for(handle.kind).noun, static_cast<int>(handle.fate)),
              .degree = handle.fate == Fate::unseen ? Degree::inferred : Degree::seen,
              .summary = fmt::format("{} because {} {}", deed, subject(handle), telling.what),
              .fix = telling.fix};
  if (handle.ended) {
    cause.related.push_back({std::string(telling.role), handle.ended.stack});
    // One early end spoils every later call with the handle, and a reset spoils every handle.
    cause.scope = fmt::format("ended at {}", static_cast<unsigned>(handle.ended.stack));
  }
  relate_making(cause, handle);
  return cause;
}

std::optional<Cause> bad_handle(const Failure& failure) {
  if (auto cause = blame_first(failure, is_dead)) return cause;
  if (auto cause = blame_first(failure, is_no_handle)) return cause;
  if (auto cause = mixed_contexts(failure)) return cause;
  return blame_first(failure, was_never_seen);
}

// cudart revives a primary context under its old handle, and unloads its code whatever became of it.
bool names_dead_handle(const Failure& failure) {
  return !failure.has(Trait::cleans_up) &&
         std::ranges::any_of(failure.earlier.handles, [&](const Handle& each) {
           return each.kind != Object::context && is_dead(failure, each);
         });
}

}  // namespace cudatrace::explain
