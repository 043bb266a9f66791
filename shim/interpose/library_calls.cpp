// What happens around a call of one of NVIDIA's libraries. The CUDA calls inside it are hooked as any others.
#include "base/loaded.h"
#include "base/text.h"
#include "diagnose/library_failures.h"
#include "diagnose/shield.h"
#include "evidence/library_call.h"
#include "explain/library_rules.h"
#include "interpose/call_places.h"
#include "interpose/library_stubs.h"
#include "report/trace.h"

namespace cudatrace::interpose {
namespace {

using evidence::library::Library;
using evidence::library::Returned;

constexpr int kNcclInProgress = 7;
constexpr std::uint32_t kPointerModeDevice = 1;  // in cuBLAS and cuSPARSE
// A stack costs more than all else in a call, and some frameworks switch the mode around each.
constexpr std::uint32_t kMostModeStacks = 256;

struct ThreadHabits {
  const void* algorithm_tried_from = nullptr;
  std::uint32_t mode_stacks = 0;
};
CT_THREAD_LOCAL ThreadHabits habits{};

// The watching of a call that goes well. It needs no shield, unless it takes a stack.
void watch(Duty duty, CallWords& words, const void* caller) {
  if (duty == Duty::takes_algorithm) habits.algorithm_tried_from = caller;
  if (duty != Duty::sets_pointer_mode && duty != Duty::destroys_handle) return;
  const auto handle = words.read<Word>(0);
  if (duty == Duty::destroys_handle || words.read<std::uint32_t>(1) != kPointerModeDevice)
    return state::forget_device_mode(handle);
  StackId set_at = StackId::none;
  if (habits.mode_stacks < kMostModeStacks) {
    ++habits.mode_stacks;
    diagnose::shielded([&] { set_at = stack::capture(); });
  }
  state::remember_device_mode(handle, set_at);
}

std::vector<Detail> details_of(const explain::LibraryCall& call) {
  std::vector<Detail> details;
  details.reserve(call.arguments.size());
  for (const explain::LibraryArgument& each : call.arguments) details.push_back({each.name, each.text});
  return details;
}

// A line that names one algorithm after another is searching by itself.
bool sweeps_algorithms(const explain::LibraryCall& call, const void* caller) {
  const explain::LibraryArgument* algorithm = call.find({"algo"});
  return algorithm != nullptr && habits.algorithm_tried_from == caller && algorithm->text != "null" &&
         !contains(algorithm->text, "DEFAULT") && !contains(algorithm->text, "DFALT") &&
         stack::owner_of(path_at(caller)) == Owner::user;
}

evidence::Refusal describe(const Returned& returned, const diagnose::CallKey& key, const void* caller) {
  const Duty duty = returned.function().duty;
  explain::LibraryCall call = evidence::library::describe(returned);
  call.file = path_at(returned.target);
  call.compiles = duty == Duty::compiles;
  call.searches = duty == Duty::searches;

  evidence::Refusal refusal;
  refusal.call = {call.name, details_of(call), returned.status, call.status};
  refusal.code = key.code;
  refusal.site = {key.stack};
  refusal.caller = path_at(caller);
  refusal.is_answer = duty == Duty::probes ||
                      (explain::is_unsupported(call) && (call.searches || sweeps_algorithms(call, caller)));
  refusal.library = std::move(call);
  return refusal;
}

void handle_failure(const Returned& returned, const void* caller) {
  report::begin();
  const Function& function = returned.function();
  // Below -1, where CUDA has no errors.
  const diagnose::CallKey key{&function, -2 - (returned.status & 0xFFFFFF), stack::capture()};
  diagnose::library_failed(key, function.duty == Duty::probes,
                           [&] { return describe(returned, key, caller); });
}

void follow_success(const Returned& returned) {
  explain::Attempt attempt = evidence::library::attempt_of(evidence::library::decode(returned.record));
  diagnose::call_succeeded(attempt.call, {}, [&] { return attempt; });
}

void write_trace(const Returned& returned, std::uint64_t start_ns, std::uint64_t end_ns) {
  if (!trace::enabled() || !trace::wanted(returned.function().name())) return;
  report::begin();
  trace::record({.name = std::string(returned.function().name()),
                 .arguments = details_of(evidence::library::decode(returned.record, returned.floats)),
                 .code = returned.status,
                 .error = returned.status == 0 ? "" : evidence::library::status_name(returned),
                 .duration_ns = end_ns - start_ns,
                 .place = quick_place(stack::capture(), nullptr)},
                start_ns);
}

// Field by field: a wider copy of what has just been stored would stall.
[[gnu::always_inline]] inline void open_call(CallWords& words, const void* caller,
                                             state::LibraryFunction function) {
  state::library_call.registers = words.registers.data();
  state::library_call.stack = words.stack;
  state::library_call.caller = caller;
  state::library_call.function = function;
}

void conclude(const LibraryStub& stub, CallWords& words, const void* caller, int status,
              std::uint64_t start_ns) {
  const LibraryRoute route = stub.route;
  if (route.duty == Duty::gives_last_error)
    return evidence::library::hand_on_last_error(words.read<char*>(0), words.read<std::size_t>(1));
  // A callback may have made calls of its own.
  open_call(words, caller, route.function);
  Returned returned{state::record_library_call(), words.floats, stub.target, status};
  if (start_ns != 0) write_trace(returned, start_ns, trace::now_ns());
  if (route.duty == Duty::gives_status && status == 0 && route.function.words != 0)
    returned.status = *words.read<int*>(1);
  if (returned.function().library == Library::nccl && returned.status == kNcclInProgress) return;
  if (returned.status != 0) {
    handle_failure(returned, caller);
  } else if (diagnose::following) {
    follow_success(returned);
  }
}

[[gnu::noinline]] void after(std::size_t index, CallWords& words, const void* caller, int status,
                             std::uint64_t start_ns) noexcept {
  LibraryRoute route = library_stubs[index].route.load(std::memory_order_relaxed);
  const bool only_watched = route.duty == Duty::takes_algorithm || route.duty == Duty::sets_pointer_mode ||
                            route.duty == Duty::destroys_handle;
  if (!only_watched || status != 0 || route.lazy || route.traced || diagnose::following) {
    diagnose::shielded([&] {
      if (route.traced && !trace::enabled()) {
        route.traced = false;
        library_stubs[index].route = route;
      }
      const LibraryStub* stub = route.lazy ? rewrap_import(index) : &library_stubs[index];
      if (stub != nullptr) conclude(*stub, words, caller, status, start_ns);
    });
  }
  if (status == 0 || route.duty == Duty::takes_algorithm) watch(route.duty, words, caller);
}

}  // namespace

[[gnu::hot]] Word ct_dispatch_library(CallWords* words, std::uint32_t index, const void* caller) {
  const LibraryStub& stub = library_stubs[index];
  const LibraryRoute route = stub.route.load(std::memory_order_relaxed);
  open_call(*words, caller, route.function);
  ++state::library_call.number;
  const std::uint64_t start_ns = route.traced ? trace::now_ns() : 0;

  const Word result = ct_forward(stub.target.load(std::memory_order_relaxed), words, route.stack_words);

  const int status = static_cast<int>(result);
  if (!route.plain() || status != 0 || diagnose::following) after(index, *words, caller, status, start_ns);
  state::library_call.registers = nullptr;
  return result;
}

}  // namespace cudatrace::interpose
