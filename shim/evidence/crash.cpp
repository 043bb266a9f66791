#include "evidence/crash.h"

#include <algorithm>

#include <gnu/libc-version.h>
#include <unistd.h>
#include <unwind.h>

#include "base/memory.h"
#include "base/text.h"
#include "evidence/handles.h"
#include "evidence/records.h"
#include "evidence/tensors.h"
#include "stack/loader.h"
#include "stack/room.h"

namespace cudatrace::evidence {
namespace {

using explain::Crash;
using processor::SignalFrame;

constexpr int kMostHandlerFrames = 96;
// A push, a call or a probe of the next page.
constexpr std::uintptr_t kReachBelowStack = 8192;
// An assertion's message starts with its function's signature, which templates make long.
constexpr std::size_t kLongestMessage = 8192;

bool touches_memory(int signal) { return signal == SIGSEGV || signal == SIGBUS; }

std::optional<std::uintptr_t> word_at(std::uintptr_t address) {
  std::uintptr_t word = 0;
  return read_memory(address, &word, sizeof word) == sizeof word ? std::optional(word) : std::nullopt;
}

bool follows_system_call(const SignalFrame& frame) {
  std::uint16_t before = 0;
  read_memory(frame.resumed().instruction - sizeof before, &before, sizeof before);
  return before == SignalFrame::kSystemCall;
}

// The second signal frame from here outwards; the first is the crash handler's own.
std::optional<SignalFrame> enclosing_signal() {
  struct Search {
    int frames = 0;
    int signals = 0;
    std::uintptr_t inner_stack_pointer = 0;
  } search;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        Search& now = *static_cast<Search*>(data);
        int interrupted = 0;
        _Unwind_GetIPInfo(context, &interrupted);
        now.signals += interrupted;
        if (now.signals == 2 || ++now.frames == kMostHandlerFrames) return _URC_END_OF_STACK;
        now.inner_stack_pointer = _Unwind_GetCFA(context);
        return _URC_NO_REASON;
      },
      &search);
  if (search.signals != 2) return std::nullopt;
  return SignalFrame(reinterpret_cast<const ucontext_t*>(search.inner_stack_pointer));
}

// Whether the frame's info, which may never have been written, agrees with its registers.
bool describes_fault(const SignalFrame& frame) {
  const siginfo_t& info = frame.info();
  const auto address = reinterpret_cast<std::uintptr_t>(info.si_addr);
  if (info.si_code <= 0) return false;
  if (touches_memory(info.si_signo))
    return info.si_code == SI_KERNEL || address == frame.fault_address().value_or(0);
  return (info.si_signo == SIGILL || info.si_signo == SIGFPE) && address == frame.resumed().instruction;
}

std::optional<std::uintptr_t> address_in(const siginfo_t& info) {
  return info.si_code != SI_KERNEL ? std::optional(reinterpret_cast<std::uintptr_t>(info.si_addr))
                                   : std::nullopt;
}

// What glibc has printed before it aborts. It keeps that, behind its size, for debuggers.
std::string abort_message() {
  const auto libc = stack::LoadedImage::at(reinterpret_cast<std::uintptr_t>(gnu_get_libc_version()));
  const std::uintptr_t kept = libc ? word_at(libc->symbol("__abort_msg").begin).value_or(0) : 0;
  unsigned size = 0;
  if (kept == 0 || read_memory(kept, &size, sizeof size) != sizeof size || size <= sizeof size) return {};
  std::string text(std::min(size - sizeof size, kLongestMessage), '\0');
  read_memory(kept + sizeof size, text.data(), text.size());
  return std::string(trim(text.c_str()));
}

bool is_terminate(const Frame& frame) {
  return contains(frame.function, "terminate") && frame.owner == Owner::system;
}

}  // namespace

CrashReader::CrashReader(SignalFrame frame) : frame_(frame), crash_{frame.info().si_signo} {
  const siginfo_t& info = frame.info();
  if (info.si_code > 0) {
    take_fault(info.si_signo, address_in(info));
  } else {
    crash_.source = info.si_pid == getpid() ? Crash::Source::raised : Crash::Source::sent;
  }
}

void CrashReader::take_fault(int signal, std::optional<std::uintptr_t> address) {
  crash_.signal = signal;
  crash_.source = Crash::Source::fault;
  if (!touches_memory(signal) || !address) return;
  crash_.where = {.address = *address};
  crash_.jumped = *address == frame_.resumed().instruction;
  if (const auto write = frame_.fault_was_write(); write && !crash_.jumped)
    crash_.access = *write ? AccessKind::write : AccessKind::read;
}

void CrashReader::find_first_signal() {
  if (crash_.source != Crash::Source::raised) return;
  // What a handler raises while the signal is blocked arrives after it, at the instruction that faulted.
  if (crash_.signal != SIGABRT && !follows_system_call(frame_))
    return take_fault(crash_.signal, frame_.fault_address());
  const std::optional<SignalFrame> first = enclosing_signal();
  if (!first) return;
  const bool handles_fault = frame_.blocks(SIGSEGV) && !first->blocks(SIGSEGV) && first->fault_address();
  if (describes_fault(*first)) {
    frame_ = *first;
    take_fault(first->info().si_signo, address_in(first->info()));
  } else if (crash_.signal != SIGABRT || handles_fault) {
    frame_ = *first;
    take_fault(crash_.signal == SIGABRT ? SIGSEGV : crash_.signal, first->fault_address());
  } else {
    crash_.source = Crash::Source::sent;  // unless abort() turns out to be on the stack
  }
}

void CrashReader::take_stack() {
  static processor::ResumedFrame start;  // it outlives a capture that is given up
  start = frame_.resumed();
  if (const auto return_to = crash_.jumped ? word_at(start.stack_pointer) : std::nullopt)
    start.step_back(*return_to);
  stack::switched_at = &start;
  crash_.site = {stack::capture(), "an unknown place"};
}

void CrashReader::read_surroundings() {
  if (crash_.signal == SIGABRT) crash_.message = abort_message();
  if (crash_.where) {
    const std::uint64_t address = crash_.where->address;
    crash_.overflowed =
        !crash_.jumped && (stack_pointer() - address <= kReachBelowStack || !word_at(stack_pointer()));
    crash_.where = place_in_tensor(address);
  }
  const std::vector<Frame> frames = stack::resolve_symbols(crash_.site.stack);
  if (frames.empty()) return;
  const Frame& innermost = frames.front();
  crash_.in_library = innermost.owner != Owner::user && !innermost.python ? file_name(innermost.module) : "";
  if (frame_.info().si_pid == getpid() && crash_.source == Crash::Source::sent &&
      std::ranges::count(frames, "abort", &Frame::function) != 0) {
    crash_.source = Crash::Source::raised;
  }
  crash_.terminated = std::ranges::any_of(frames, is_terminate);
  // glibc's free first reads the word before its argument.
  if (crash_.where && innermost.owner == Owner::system && innermost.function.ends_with("free")) {
    explain::Placement given = place_address(crash_.where->address + sizeof(std::size_t), state::next_tick());
    crash_.in_free = given.in_block() && given.offset() == 0;
    if (crash_.in_free) crash_.where = std::move(given);
  }
}

void CrashReader::look_up_places() {
  Places places;
  places.add(crash_.site);
  if (crash_.where) places.add(*crash_.where);
  if (crash_.handle) add_places(places, *crash_.handle);
  places.look_up();
}

}  // namespace cudatrace::evidence
