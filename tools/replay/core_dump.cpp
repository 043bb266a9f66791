// The layouts are those of NVIDIA's cudacoredump.h. A dump is an ELF file in which each section is a table,
// and names the table and the row that it belongs to. Later drivers add fields at the end of a row.
#include "replay/core_dump.h"

#include <algorithm>

#include <tuple>

#include <elf.h>

#include "evidence/device_code.h"
#include "image/cubin_code.h"
#include "image/sass.h"

namespace cudatrace::replay {
namespace {

using image::Bytes;
using image::value_at;

enum class Table : std::uint32_t {
  cubin = SHT_LOUSER + 6,
  relocated_cubin = SHT_LOUSER + 7,
  calls = SHT_LOUSER + 8,
  multiprocessors = SHT_LOUSER + 11,
  warps = SHT_LOUSER + 14,
  threads = SHT_LOUSER + 15,
};

// With an exception from driver 555 on.
struct MultiprocessorRow {
  std::uint32_t id, padding, exception, has_error_instruction;
  std::uint64_t error_instruction;
};

struct BlockRow {
  std::uint64_t grid;
  Dimensions index;
};

struct WarpRow {
  std::uint64_t error_instruction;
  std::uint32_t id, valid_lanes, active_lanes, at_breakpoint, has_error_instruction;
};

struct ThreadRow {
  std::uint64_t instruction, offset;
  std::uint32_t lane;
  Dimensions index;
  std::uint32_t exception;
};

struct CallRow {
  std::uint64_t offset, return_address;
};

constexpr std::size_t kMostCalls = 16;
constexpr std::uint32_t kAssertion = 12;  // among the exceptions
constexpr unsigned kOpcode = 0xfff;
constexpr unsigned kTrap = 0x95c;  // BPT

class Dump {
 public:
  explicit Dump(Bytes bytes) : bytes_(bytes) {
    const auto header = value_at<Elf64_Ehdr>(bytes, 0);
    if (!header || header->e_type != ET_CORE || header->e_machine != EM_CUDA) return;
    // A full GPU has more sections than the ELF header can count, or than image::Elf takes.
    const std::uint64_t count =
        header->e_shnum != 0 ? header->e_shnum
                             : value_at<Elf64_Shdr>(bytes, header->e_shoff).value_or(Elf64_Shdr{}).sh_size;
    if (count < bytes.size()) headers_ = image::slice(bytes, header->e_shoff, count * sizeof(Elf64_Shdr));
  }

  bool is_whole() const { return !headers_.empty(); }

  Elf64_Shdr section(std::uint64_t index) const {
    return value_at<Elf64_Shdr>(headers_, index * sizeof(Elf64_Shdr)).value_or(Elf64_Shdr{});
  }

  Bytes contents(std::uint64_t index) const {
    const Elf64_Shdr header = section(index);
    return image::slice(bytes_, header.sh_offset, header.sh_size);
  }

  std::vector<std::uint32_t> tables(Table type) const {
    std::vector<std::uint32_t> found;
    for (std::uint32_t index = 0; index < headers_.size() / sizeof(Elf64_Shdr); ++index) {
      if (Table{section(index).sh_type} == type) found.push_back(index);
    }
    return found;
  }

  // The table of a type that belongs to a row of another, or the null section.
  std::uint32_t table_of(Table type, std::uint32_t parent, std::uint32_t row) const {
    for (const std::uint32_t index : tables(type)) {
      if (section(index).sh_link == parent && section(index).sh_info == row) return index;
    }
    return 0;
  }

  template <typename Row>
  std::optional<Row> row(std::uint32_t table, std::uint32_t number) const {
    const std::uint64_t bytes = section(table).sh_entsize;
    return value_at<Row>(image::slice(contents(table), number * bytes, bytes), 0);
  }

  // The row that a table belongs to.
  template <typename Row>
  std::optional<Row> owner(std::uint32_t table) const {
    return row<Row>(section(table).sh_link, section(table).sh_info);
  }

 private:
  Bytes bytes_;
  Bytes headers_;
};

struct Stopped {
  Warp warp;
  bool exact = false;
  std::uint64_t instruction = 0;
  std::uint32_t threads = 0;  // its table
  std::uint32_t row = 0;      // of `warp.thread`

  auto order() const {
    const auto& [block, thread] = warp;
    return std::tuple(!exact, block[2], block[1], block[0], thread[2], thread[1], thread[0]);
  }
};

std::optional<Stopped> fault_among(const Dump& dump, std::uint32_t threads) {
  const auto warp = dump.owner<WarpRow>(threads);
  const auto block = dump.owner<BlockRow>(dump.section(threads).sh_link);
  if (!warp || !block) return std::nullopt;
  const bool exact = warp->has_error_instruction != 0;
  std::optional<Stopped> found;
  for (std::uint32_t row = 0; const auto thread = dump.row<ThreadRow>(threads, row); ++row) {
    Stopped stopped{{block->index, thread->index},
                    exact,
                    exact ? warp->error_instruction : thread->instruction,
                    threads,
                    row};
    if (thread->exception == 0 && !exact && warp->at_breakpoint == 0) continue;
    // A thread whose assertion has failed stands behind its call of the driver.
    if (!exact && thread->exception == kAssertion) stopped.instruction -= image::kInstructionBytes;
    // Threads that took another branch stand elsewhere.
    if ((warp->active_lanes >> thread->lane % kWarpThreads & 1) != 0) return stopped;
    if (!found) found = stopped;
  }
  return found;
}

// The kernel's module. Its relocated copy has each function's address, and the plain one its lines.
class Module {
 public:
  Module(const Dump& dump, std::string_view kernel) {
    for (const std::uint32_t index : dump.tables(Table::cubin)) {
      cubin_ = image::CubinCode::parse(dump.contents(index));
      if (!cubin_ || !cubin_->find_function(kernel)) continue;
      const Elf64_Shdr header = dump.section(index);
      relocated_ = image::Elf::parse(
          dump.contents(dump.table_of(Table::relocated_cubin, header.sh_link, header.sh_info)));
      return;
    }
  }

  // A warp that has trapped stands just behind the trap.
  void add_place(std::uint64_t instruction, bool exact, Crash& crash) const {
    if (!relocated_ || !cubin_) return;
    image::Symbol outer;
    relocated_->for_each_symbol(SHT_SYMTAB, [&](const image::Symbol& each) {
      if (each.type == STT_FUNC && each.defined && instruction - each.address < each.size &&
          each.size > outer.size)
        outer = each;
    });
    const auto function = outer.size != 0 ? cubin_->find_function(outer.name) : std::nullopt;
    if (!function) return;
    std::uint64_t offset = cubin_->symbol(*function).address + instruction - outer.address;
    const auto before =
        value_at<std::uint16_t>(cubin_->code_of(*function), offset - image::kInstructionBytes);
    if (!exact && (before.value_or(0) & kOpcode) == kTrap) {
      offset -= image::kInstructionBytes;
      crash.exact = true;
    }
    crash.places.push_back(evidence::place_in(*cubin_, *function, offset));
  }

 private:
  std::optional<image::CubinCode> cubin_;
  std::optional<image::Elf> relocated_;
};

std::optional<Crash> crash_without_warp(const Dump& dump, const Module& module) {
  for (const std::uint32_t table : dump.tables(Table::multiprocessors)) {
    for (std::uint32_t row = 0; const auto each = dump.row<MultiprocessorRow>(table, row); ++row) {
      if (each->exception == 0 || each->has_error_instruction == 0) continue;
      Crash crash{.exact = true};
      module.add_place(each->error_instruction, true, crash);
      return crash;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_whole_dump(Bytes dump) { return Dump(dump).is_whole(); }

std::optional<Crash> read_core_dump(Bytes bytes, std::string_view kernel) {
  const Dump dump(bytes);
  const Module module(dump, kernel);
  std::vector<Stopped> faulted;
  for (const std::uint32_t threads : dump.tables(Table::threads)) {
    if (const auto stopped = fault_among(dump, threads)) faulted.push_back(*stopped);
  }
  if (faulted.empty()) return crash_without_warp(dump, module);

  const Stopped& first = *std::ranges::min_element(faulted, {}, &Stopped::order);
  Crash crash{first.warp, faulted.size(), first.exact};
  module.add_place(first.instruction, first.exact, crash);
  const std::uint32_t calls = dump.table_of(Table::calls, first.threads, first.row);
  for (std::uint32_t row = 0; row < kMostCalls; ++row) {
    if (const auto call = dump.row<CallRow>(calls, row))
      module.add_place(call->return_address - image::kInstructionBytes, true, crash);
  }
  return crash;
}

}  // namespace cudatrace::replay
