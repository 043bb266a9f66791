// libunwind steps over one frame of a made-up machine, whose registers and memory hold symbols rather than
// numbers. The symbols in the result tell the rule. So libunwind never reads a real stack.
#include "stack/unwind_rule.h"

#include <array>
#include <cerrno>
#include <optional>

#include <pthread.h>

// Not UNW_LOCAL_ONLY: that variant evaluates DWARF expressions on real memory, past our accessor.
#include <libunwind.h>

#include "base/guard.h"

// scripts/build-deps points libunwind's call of pipe2 here. It tests addresses by writing
// them to a pipe, and would go on using those descriptors after the program had closed and reused them.
extern "C" int cudatrace_no_pipe(int* /*descriptors*/, int /*flags*/) {
  errno = ENOSYS;
  return -1;
}

namespace cudatrace::stack {
namespace {

using Base = UnwindRule::Place::Base;

// A symbolic value is a symbol's number, above all real addresses, plus an offset.
constexpr int kSymbolShift = 56;
constexpr Address kStackPointer = 1;
constexpr Address kFramePointer = 2;
constexpr Address kFirstLoad = 3;  // the following symbols stand for words read from memory

constexpr Address value_of(Address symbol) { return symbol << kSymbolShift; }
constexpr Address symbol_in(Address value) { return (value + value_of(1) / 2) >> kSymbolShift; }

struct Machine {
  Range file;  // the only real memory: the loaded file, for its unwind tables
  unw_context_t registers{};
  std::array<Address, 32> loaded_from{};
  std::size_t loads = 0;

  // The address from which `value` was read, if it is such a word.
  std::optional<Address> source_of(Address value) const {
    const Address load = symbol_in(value) - kFirstLoad;
    if (load >= loads || value != value_of(symbol_in(value))) return std::nullopt;
    return loaded_from[load];
  }
};

CT_THREAD_LOCAL Machine* machine = nullptr;

int access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void*) {
  if (write != 0) return -UNW_EINVAL;
  if (machine->file.holds(address)) {
    *value = peek<Address>(address);
    return 0;
  }
  if (symbol_in(address) == 0 || machine->loads == machine->loaded_from.size()) return -UNW_EINVAL;
  *value = value_of(kFirstLoad + machine->loads);
  machine->loaded_from[machine->loads++] = address;
  return 0;
}

void set_up_libunwind() {
  unw_get_accessors(unw_local_addr_space)->access_mem = access_memory;
  unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);  // its cache would outlive a dlclose
}

UnwindRule::Place place_of(std::optional<Address> value, Address caller_stack_pointer) {
  if (!value) return {};
  const Address symbol = symbol_in(*value);
  const auto offset = static_cast<std::int32_t>(*value);
  if (symbol == kStackPointer) return {Base::stack_pointer, offset};
  if (symbol == kFramePointer) return {Base::frame_pointer, offset};
  if (value_of(symbol) == caller_stack_pointer) return {Base::caller_stack_pointer, offset};
  return {};
}

UnwindRule step(Machine& made_up, Address return_address) {
  processor::set_registers(made_up.registers, static_cast<greg_t>(return_address), value_of(kStackPointer),
                           value_of(kFramePointer));

  // Without unwind information libunwind would guess.
  unw_proc_info_t procedure;
  if (unw_get_proc_info_by_ip(unw_local_addr_space, return_address - 1, &procedure, nullptr) != 0) return {};
  unw_cursor_t cursor;
  if (unw_init_local(&cursor, &made_up.registers) != 0) return {};
  const int stepped = unw_step(&cursor);
  if (stepped == 0) return {.kind = UnwindRule::Kind::outermost};
  unw_word_t ip = 0;
  unw_word_t sp = 0;
  unw_word_t fp = 0;
  if (stepped < 0 || unw_get_reg(&cursor, UNW_REG_IP, &ip) != 0 ||
      unw_get_reg(&cursor, UNW_REG_SP, &sp) != 0 ||
      unw_get_reg(&cursor, processor::kDwarfFramePointer, &fp) != 0) {
    return {};
  }

  UnwindRule rule{.stack_pointer_is_saved = made_up.source_of(sp).has_value(),
                  .stack_pointer = place_of(made_up.source_of(sp).value_or(sp), 0),
                  .return_address = place_of(made_up.source_of(ip), sp),
                  .frame_pointer = place_of(made_up.source_of(fp), sp)};
  if (rule.stack_pointer.base == Base::none || rule.stack_pointer.base == Base::caller_stack_pointer ||
      rule.return_address.base == Base::none ||
      (rule.frame_pointer.base == Base::none && fp != value_of(kFramePointer))) {
    return {};
  }
  // Only the kernel saves both the stack pointer and the address in one block on the stack.
  const bool signal = rule.stack_pointer_is_saved && rule.return_address.base == Base::stack_pointer;
  rule.kind = signal ? UnwindRule::Kind::signal : UnwindRule::Kind::call;
  return rule;
}

}  // namespace

UnwindRule unwind_rule(Address return_address, Range file, const NoFork&) {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  const NoCancel no_cancel;
  Machine made_up{.file = file};
  machine = &made_up;
  pthread_once(&once, set_up_libunwind);
  const UnwindRule rule = step(made_up, return_address);
  machine = nullptr;
  return rule;
}

}  // namespace cudatrace::stack
