#include "checks/placement.h"

#include <algorithm>

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/text.h"

namespace cudatrace::checks {
namespace {

constexpr std::uint64_t kJustPast = 64 << 10;

// The driver reserves device addresses in the host's address space too, but not as readable.
bool is_host_memory(std::uint64_t address) {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{reinterpret_cast<void*>(address), 1};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1;
}

}  // namespace

bool by_caching_allocator(StackId stack) {
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    if (frame.owner == Owner::nvidia) continue;
    return frame.owner == Owner::framework &&
           std::ranges::any_of(
               std::array{"libc10_cuda", "cupy", "xla", "jax", "tensorflow", "paddle", "numba"},
               [&](const char* name) { return contains(frame.module, name); });
  }
  return false;
}

Placement place_address(std::uint64_t address, state::Tick moment) {
  using enum Placement::Kind;
  if (address == 0) return {null};
  const auto below = state::allocation_at_or_below(address);
  const bool live = below && below->holds(address);
  if (live && below->made < moment) return {inside, address, *below};
  const bool on_host = !live && is_host_memory(address);
  // Unpinned host memory lives on, and the host may have reused a freed range.
  if (const auto gone = state::freed_allocation_at(address); gone && gone->made < moment && !on_host) {
    return {gone->freed < moment ? freed : freed_later, address, *gone};
  }
  if (live) return {inside, address, *below};
  if (on_host) return {host, address};
  if (below && address - below->address - below->bytes < kJustPast) return {past_end, address, *below};
  return {unknown, address};
}

std::string Placement::describe() const {
  if (kind == Kind::null) return "null";
  if (kind == Kind::host) return "ordinary host memory";
  if (kind == Kind::unknown) return "in no allocation that cudatrace has seen";
  const std::string block =
      fmt::format("a {} allocation of {}", allocation.kind(), format_bytes(allocation.bytes));
  if (kind == Kind::past_end) {
    return fmt::format("{} past the end of {} made at {}", counted(offset() - allocation.bytes, "byte"),
                       block, stack::place(allocation.stack));
  }
  const std::string within = offset() == 0 ? "the start of" : counted(offset(), "byte") + " into";
  // The line that made the cache grow need not be the one that made this tensor.
  if (kind == Kind::inside && by_caching_allocator(allocation.stack)) {
    return fmt::format("{} a block of {} in the framework's memory pool", within,
                       format_bytes(allocation.bytes));
  }
  if (kind == Kind::inside)
    return fmt::format("{} {} made at {}", within, block, stack::place(allocation.stack));
  return fmt::format("{} {} that was freed at {}", within, block, stack::place(allocation.freed_at));
}

}  // namespace cudatrace::checks
