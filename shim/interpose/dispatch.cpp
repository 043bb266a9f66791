// What happens around every intercepted call.
#include "interpose/dispatch.h"

#include <utility>

#include "base/options.h"
#include "diagnose/diagnose.h"
#include "driver/errors.h"
#include "instrument/crash_handler.h"
#include "interpose/call_sites.h"
#include "interpose/crashed_call.h"
#include "interpose/failures.h"
#include "interpose/guard_hooks.h"
#include "interpose/hook.h"
#include "interpose/library_imports.h"
#include "interpose/nesting.h"
#include "interpose/tracing.h"
#include "interpose/unknown_functions.h"
#include "report/trace.h"
#include "stack/python_exception.h"

namespace cudatrace::interpose {
namespace {

// Together, so that they share a cache line.
struct ThreadCalls {
  Nesting nesting;
  bool opened_library = false;
  const void* short_caller = nullptr;
};

CT_THREAD_LOCAL ThreadCalls here{};

constexpr Hook kNoHook{};
constinit std::array<std::atomic<const Hook*>, kMostEntries> hooks{};

// Reasons to leave the shortest path, so that one load covers them all.
enum Attention : unsigned { kNotBegun = 1, kLibrariesChanged = 2, kRecording = 4 };
constinit std::atomic<unsigned> attention = kNotBegun;

const Hook& find_hook(const Entry& entry) {
  for (const auto list : {lookup_hooks, context_hooks, module_hooks, memory_hooks, launch_hooks, stream_hooks,
                          graph_hooks, handle_hooks, resource_hooks}) {
    for (const Hook& hook : list()) {
      if (hook.group == entry.group) return hook;
    }
  }
  return kNoHook;
}

[[gnu::noinline]] CallSite learn_site(Stub stub, const void* caller) noexcept {
  std::atomic<const Hook*>& bound = hooks[stub.index()];
  if (bound == nullptr) bound = &with_guard(stub.entry(), find_hook(stub.entry()));
  const Hook& hook = *bound;
  const bool idle = hook.before == nullptr && hook.after == nullptr && hook.flags == Hook::kNone;
  const CallSite site = CallSite::of(stub, caller, idle);
  if (site.target != nullptr) shielded([&] { PerThread<CallSites>::get().keep(site); });
  shielded(instrument::watch_this_thread);
  return site;
}

bool needs_nothing(const CallSite& site) {
  return site.idle && attention.load(std::memory_order_relaxed) == 0 && !here.opened_library;
}

[[gnu::cold]] void attend(Call& call) {
  const unsigned reasons = attention.fetch_and(~kLibrariesChanged);
  if ((reasons & kNotBegun) != 0) {
    report::begin();
    instrument::watch_for_crashes(read_crashed_call);
    check_linked_functions();
    stack::watch_for_exception(diagnose::conclude_interrupted);
    stack::set_call_counter(state::calls_of);
    if (trace::enabled() || flight::enabled()) attention |= kRecording;
    attention &= ~kNotBegun;
  }
  if (here.opened_library) wrap_library_imports();
  // Another thread may have looked while this one's dlopen was still at work.
  if (std::exchange(here.opened_library, false) || (reasons & kLibrariesChanged) != 0) {
    check_linked_functions();
    diagnose::check_loaded_files();
  }
  if (flight::enabled()) call.ticket = flight::call_began(call.entry.base);
  if (trace::enabled() && trace::wanted(call.entry.base)) begin_trace(call);
}

bool is_plumbing(const Call& call) { return (call.hook->flags & Hook::kPlumbing) != 0; }

[[gnu::hot, gnu::noinline]] void before(Call& call, state::Thread& thread) noexcept {
  shielded([&] {
    if (call.outermost && !is_plumbing(call) && (attention != 0 || here.opened_library)) attend(call);
    const Hook& hook = *call.hook;
    thread.waiting.store(hook.waiting, std::memory_order_relaxed);
    if ((hook.flags & Hook::kFollowing) != 0 && options().attribution == Attribution::off) return;
    if ((hook.flags & Hook::kStack) != 0) take_stack(call);
    if (hook.before != nullptr) hook.before(call);
  });
}

[[gnu::noinline]] void conclude(Call& call, std::uint64_t end_ns) {
  if (call.ticket != flight::Ticket::none) flight::call_ended(call.ticket, call.code());
  if (call.start_ns != 0) write_trace(call, end_ns);
  if (!call.ok() && !is_plumbing(call)) handle_failure(call);
  if (diagnose::following && call.ok() && call.outermost && !is_plumbing(call)) follow_success(call);
  if (call.outermost && failure_pending) forget_inner_failure();
}

[[gnu::hot, gnu::noinline]] void after(Call& call, state::Thread& thread) noexcept {
  const std::uint64_t end_ns = call.start_ns != 0 ? trace::now_ns() : 0;
  shielded([&] {
    {
      const std::unique_ptr<Memo> memo(call.memo);
      if (call.hook->after != nullptr) call.hook->after(call);
    }
    thread.stack.store(StackId::none, std::memory_order_relaxed);
    thread.waiting.store(state::Waiting::driver, std::memory_order_relaxed);
    thread.awaited.store({}, std::memory_order_relaxed);
    if (!call.ok() || call.ticket != flight::Ticket::none || call.start_ns != 0 || diagnose::following ||
        failure_pending) [[unlikely]]
      conclude(call, end_ns);
  });
}

// A program that is linked to CUDA only weakly, or lazily, can call it where there is none.
[[gnu::cold]] Word answer_without_cuda(Stub stub) {
  if (stub.entry().family != Family::runtime) return CUDA_ERROR_NOT_INITIALIZED;
  return (hooks[stub.index()].load()->flags & Hook::kPlumbing) != 0 ? 0 : driver::kInsufficientDriver;
}

[[gnu::noinline]] Word dispatch_in_full(Word a, Word b, Word c, Word d, Word e, Stub stub) {
  CallWords words{{a, b, c, d, e}};
  here.nesting.forget_below(__builtin_frame_address(0));  // from further down, a stale level could look alive
  return ct_dispatch(&words, stub.id, here.short_caller);
}

using Registers = std::array<Word, CallWords::kRegisters>;

[[gnu::cold, gnu::noinline]] Word after_short(const Registers& registers, Word result, Stub stub,
                                              const void* caller, void* target) noexcept {
  CallWords words{registers};
  Call call{words, stub.entry(), stub.route(), caller, target, hooks[stub.index()], result, true};
  after(call, state::Thread::current());
  return result;
}

}  // namespace

[[gnu::hot]] Word ct_dispatch(CallWords* words, std::uint32_t id, const void* caller) {
  const Stub stub{id};
  CallSites* sites = PerThread<CallSites>::peek();
  const CallSite* known = sites != nullptr ? sites->find(stub, caller) : nullptr;
  const CallSite site = known != nullptr ? *known : learn_site(stub, caller);
  if (site.target == nullptr) [[unlikely]]
    return answer_without_cuda(stub);
  here.nesting.forget_below(words);
  if (Guard::held() || !here.nesting.admits(site.callee.family)) [[unlikely]]
    return ct_forward(site.target, words, site.stack_words);

  Call call{*words, stub.entry(), stub.route(),
            caller, site.target,  hooks[stub.index()].load(std::memory_order_relaxed)};
  call.outermost = !here.nesting.inside_call();
  call.outermost ? here.nesting.enter_outermost(words, site.callee, caller)
                 : here.nesting.enter_inner(words, site.callee);
  state::Thread& thread = state::Thread::current();
  const bool counted = call.outermost && (site.idle || !is_plumbing(call));
  if (counted) state::count(thread.calls);
  const bool plain = needs_nothing(site);
  if (!plain) before(call, thread);
  if (counted) thread.call.store(call.entry.base, std::memory_order_relaxed);

  if (!call.answered) call.result = ct_forward(call.target, words, site.stack_words);

  if (counted) thread.call.store(nullptr, std::memory_order_relaxed);
  if (!plain || !call.ok() || failure_pending || diagnose::following) after(call, thread);
  call.outermost ? here.nesting.leave_outermost() : here.nesting.leave_inner();
  return call.result;
}

// The same as ct_dispatch, for the getters that frameworks call twenty times around each launch.
[[gnu::hot]] Word ct_dispatch_short(Word a, Word b, Word c, Word d, Word e, std::uint32_t id) {
  const Stub stub{id};
  const void* caller = __builtin_return_address(0);
  CallSites* sites = PerThread<CallSites>::peek();
  state::Thread* thread = PerThread<state::Thread>::peek();
  const CallSite* site = sites != nullptr ? &sites->likeliest(stub) : nullptr;
  if (site == nullptr || thread == nullptr || !site->serves(stub, caller) || !needs_nothing(*site) ||
      inside_call() || Guard::held()) [[unlikely]] {
    here.short_caller = caller;
    return dispatch_in_full(a, b, c, d, e, stub);
  }

  void* target = site->target;
  const Registers registers = {a, b, c, d, e};
  here.nesting.enter_outermost(&registers, site->callee, caller);
  state::count(thread->calls);
  thread->call.store(site->name, std::memory_order_relaxed);

  Word result = reinterpret_cast<Word (*)(Word, Word, Word, Word, Word)>(target)(a, b, c, d, e);

  thread->call.store(nullptr, std::memory_order_relaxed);
  if (static_cast<int>(result) != 0 || failure_pending || diagnose::following) [[unlikely]]
    result = after_short(registers, result, stub, caller, target);
  here.nesting.leave_outermost();
  return result;
}

void set_hook(const Entry& entry, const Hook& hook) { hooks[entry.index()] = &hook; }

const void* origin_of(const Call& call) { return call.outermost ? call.caller : here.nesting.caller(); }

[[gnu::hot]] const char* name_of(const Call& call) {
  return call.outermost ? call.entry.base : here.nesting.entry().base;
}

const Nesting& calls_of_this_thread() { return here.nesting; }

bool inside_call() { return here.nesting.inside_call(); }

void note_library_opened() {
  here.opened_library = true;
  attention |= kLibrariesChanged;
}

void note_fork() { attention |= kNotBegun; }

}  // namespace cudatrace::interpose
