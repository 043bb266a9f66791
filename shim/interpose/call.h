// One intercepted call.
#pragma once

#include <memory>
#include <optional>

#include "interpose/api.h"
#include "processor/calls.h"
#include "state/thread.h"

namespace cudatrace::interpose {

struct Hook;

// What a hook's `before` leaves for its `after`, where that needs a destructor.
struct Memo {
  virtual ~Memo() = default;
};

// It has no destructor, so that a cancelled thread unwinds through our frame without running our code.
struct Call {
  CallWords& arguments;
  const Entry& entry;
  Route route;
  const void* caller;
  void* target = nullptr;
  const Hook* hook = nullptr;
  Word result = 0;
  bool outermost = false;  // not inside another intercepted call
  bool answered = false;
  bool diagnosed = false;
  StackId stack = StackId::none;  // if the hook asks for it
  flight::Ticket ticket = flight::Ticket::none;
  std::uint64_t start_ns = 0;

  // What a hook's `before` leaves for its `after`.
  state::Tick began = 0;
  state::Stream* stream = nullptr;
  state::Stream::Opening opening;
  std::optional<CUgraphNode> capture_front;  // if its work is captured: the last node before, or null
  std::uint64_t launch = 0;
  Memo* memo = nullptr;

  int code() const { return static_cast<int>(result); }
  bool ok() const { return static_cast<int>(result) == 0; }

  // For `before`: the real function is not called, and all else goes on as if it had returned `number`.
  void answer(int number) {
    result = static_cast<Word>(number);
    answered = true;
  }
  void forward() { result = ct_forward(target, &arguments, entry.stack_words); }

  template <typename T>
  T& keep() {
    T* made = new T();
    memo = made;
    return *made;
  }
  // Null unless `before` kept such a one. It lasts until `after` has returned.
  template <typename T>
  T* kept() const {
    return dynamic_cast<T*>(memo);
  }

  std::uint64_t value_of(const Parameter& parameter) const {
    const bool narrow = parameter.kind == ParameterKind::integer || parameter.kind == ParameterKind::natural;
    return narrow ? arguments.read<std::uint32_t>(parameter.word) : arguments.read<Word>(parameter.word);
  }
  // Of the first parameter that has this role.
  std::optional<std::uint64_t> value_of(Role role) const {
    for (const Parameter& each : entry.parameters()) {
      if (each.role == role) return value_of(each);
    }
    return std::nullopt;
  }

  // With stream 0 spelt as the default stream that this variant means by it.
  CUstream resolve(CUstream handle) const {
    if (handle != nullptr) return handle;
    return entry.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  CUstream stream_handle() const {
    return resolve(entry.stream_word < 0 ? nullptr : arguments.read<CUstream>(entry.stream_word));
  }
};

// The code that made the outermost call, and that call's name.
const void* origin_of(const Call& call);
const char* name_of(const Call& call);

}  // namespace cudatrace::interpose
