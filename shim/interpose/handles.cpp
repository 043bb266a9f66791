#include "interpose/handles.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/loaded.h"
#include "base/memory.h"
#include "evidence/handles.h"
#include "interpose/decode.h"
#include "interpose/hook.h"

namespace cudatrace::interpose {
namespace {

using driver::Fate;
using driver::Object;

constexpr unsigned kEventStacksPerSecond = 1000;

struct EventStacks {
  std::time_t second = 0;
  unsigned taken = 0;
  PointerMap<const void*, bool> own_callers;
};

// What stands for the bytes of an IPC handle; 0 if they all are.
std::uint64_t key_of_export(const void* handle) {
  const std::string_view bytes(static_cast<const char*>(handle), CU_IPC_HANDLE_SIZE);
  return bytes.find_first_not_of('\0') == std::string_view::npos ? 0 : std::hash<std::string_view>()(bytes);
}

bool is_default_stream(Object kind, std::uint64_t value) {
  return kind == Object::stream && value <= reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD);
}

// A call without a context means the current one, and what cudart gives out for a kernel need not be the
// driver's handle.
bool is_handle(const Call& call, Object kind, std::uint64_t value) {
  return !(kind == Object::context && value == 0) &&
         !(kind == Object::kernel && call.entry.family != Family::driver);
}

void for_each_handle(const Call& call, auto visit) {
  for (const Parameter& each : call.entry.parameters()) {
    if (each.object == Object::none) continue;
    const std::uint64_t value =
        each.object == Object::ipc ? key_of_export(&call.arguments.at(each.word)) : call.value_of(each);
    if (is_handle(call, each.object, value)) visit(each.object, value);
    if (each.object != Object::graph) continue;
    if (const void* kernel =
            state::find_object(Object::graph, reinterpret_cast<const void*>(value)).dead_kernel)
      visit(Object::kernel, reinterpret_cast<std::uintptr_t>(kernel));
  }
  if (call.entry.group != Group::ConfiguredLaunch) return;
  const auto address = reinterpret_cast<std::uintptr_t>(view::ConfiguredLaunch{{call}}.config());
  if (CUlaunchConfig config{}; read_memory(address, &config, sizeof(config)) == sizeof(config))
    visit(Object::stream, reinterpret_cast<std::uintptr_t>(config.hStream));
}

// Graphs, code and contexts also come from calls that have no hook.
bool is_always_seen_made(Object kind) {
  return kind == Object::stream || kind == Object::event || kind == Object::executable;
}

}  // namespace

void read_handles(const Call& call, std::vector<explain::Handle>& handles) {
  const auto add = [&](const explain::Handle& handle) {
    const auto is_same = [&](const auto& each) {
      return each.kind == handle.kind && each.value == handle.value;
    };
    if (std::ranges::none_of(handles, is_same)) handles.push_back(handle);
  };
  if (has_older_parameters(call)) return;
  for_each_handle(call, [&](Object kind, std::uint64_t value) {
    add(is_default_stream(kind, value)
            ? evidence::implied_handle(
                  kind, reinterpret_cast<std::uintptr_t>(call.resolve(reinterpret_cast<CUstream>(value))))
            : evidence::look_up_handle(kind, value));
  });
  add(evidence::implied_handle(Object::context, 0));
}

std::optional<explain::Handle> find_dead_handle(const Call& call) {
  std::optional<explain::Handle> dead;
  std::optional<explain::Handle> never_made;
  for_each_handle(call, [&](Object kind, std::uint64_t value) {
    if (dead || is_default_stream(kind, value)) return;
    const explain::Handle handle = evidence::look_up_handle(kind, value);
    if (driver::has_ended(handle.fate)) dead = handle;
    // An older cudart may have other parameters under this name.
    if (call.entry.changed_in == 0 &&
        (handle.fate == Fate::wild || (handle.fate == Fate::unseen && is_always_seen_made(kind)))) {
      never_made = handle;
    }
  });
  return dead ? dead : never_made;
}

// A framework may make, record and destroy tens of thousands of events a second, each from a deep stack
// with Python frames, and its objects keep them alive. The program's own code has neither trait.
StackId stack_of_event_call(const Call& call) {
  EventStacks& stacks = PerThread<EventStacks>::get();
  if (const std::time_t now = std::time(nullptr); std::exchange(stacks.second, now) != now) stacks.taken = 0;
  if (stacks.taken < kEventStacksPerSecond) {
    ++stacks.taken;
    return stack::capture();
  }
  const auto [own, fresh] = stacks.own_callers.try_emplace(origin_of(call));
  if (fresh) own.value() = stack::owner_of(path_at(own->first)) == Owner::user;
  return own->second ? stack::capture() : StackId::none;
}

void add_export(const void* handle) {
  state::add_object(Object::ipc, reinterpret_cast<const void*>(key_of_export(handle)),
                    {.made = stack::capture(), .fate = Fate::exported});
}

void before_ending(Call& call) { call.began = state::next_tick(); }

// Not before the call, which may refuse to end it.
void after_ending(Call& call) {
  const Parameter& ended = call.entry.parameters().front();
  const auto* handle = call.arguments.read<const void*>(ended.word);
  if (!call.ok() || handle == nullptr) return;
  state::end_object(ended.object, handle, call.began,
                    ended.object == Object::event ? stack_of_event_call(call) : stack::capture());
}

}  // namespace cudatrace::interpose
