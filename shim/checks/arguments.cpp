#include "checks/arguments.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "base/text.h"
#include "checks/placement.h"
#include "driver/driver.h"
#include "state/modules.h"
#include "state/peers.h"

namespace cudatrace::checks {
namespace {

using enum Placement::Kind;

constexpr std::size_t kMostRows = 24;
constexpr std::size_t kMostRowsPerStruct = 4;
constexpr std::uint64_t kLowestAddress = 1 << 20;
constexpr std::uint64_t kInt32Range = 1ULL << 31;

// The weights of clues.
enum Weight { kLargeBuffer = 1, kNull, kHostInStruct, kOddAddress, kOtherGpu, kHost, kFreedLater, kFreed };

// How sure we are that eight bytes are a pointer.
enum class Typed { pointer, unknown, in_struct };

template <typename T>
T read(std::span<const std::byte> bytes, std::size_t offset = 0) {
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
}

// The alignment of what a pointer type points to; 0 if unknown.
std::uint64_t alignment_of(std::string_view type) {
  constexpr auto kSizes = std::to_array<std::pair<std::string_view, int>>({{"float4", 16},
                                                                           {"int4", 16},
                                                                           {"uint4", 16},
                                                                           {"double2", 16},
                                                                           {"float2", 8},
                                                                           {"int2", 8},
                                                                           {"double", 8},
                                                                           {"long", 8},
                                                                           {"float", 4},
                                                                           {"int", 4},
                                                                           {"__half2", 4},
                                                                           {"__half", 2},
                                                                           {"short", 2},
                                                                           {"__nv_bfloat16", 2}});
  if (std::ranges::count(type, '*') != 1 || contains(type, "<")) return 0;
  const std::vector<std::string> words = split(type, " *");
  for (const auto& [name, size] : kSizes) {
    if (std::ranges::find(words, name) != words.end()) return size;
  }
  return 0;
}

bool reads_host_memory(int device) {
  return driver::device_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device).value_or(0) != 0;
}

std::string format_number(std::span<const std::byte> bytes, std::string_view type) {
  if (type == "float" && bytes.size() == sizeof(float)) return fmt::format("{}", read<float>(bytes));
  if (type == "double" && bytes.size() == sizeof(double)) return fmt::format("{}", read<double>(bytes));
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  if (type.starts_with("unsigned")) return fmt::format("{}", value);
  const auto unused_bits = 64 - 8 * bytes.size();
  return fmt::format("{}", static_cast<std::int64_t>(value << unused_bits) >> unused_bits);
}

class Examiner {
 public:
  Examiner(const Running& running, int error) : running_(running), error_(error) {}

  void examine_parameter(std::size_t index, std::span<const std::byte> bytes, const std::string& type) {
    const std::string name = fmt::format("argument {}", index + 1);
    const std::string label = type.empty() ? fmt::format("{}", index + 1)
                                           : fmt::format("{} ({})", index + 1, stack::short_name(type));
    if (bytes.size() > sizeof(std::uint64_t)) return examine_struct(name, label, bytes);
    if (bytes.size() == sizeof(std::uint64_t)) {
      const auto value = read<std::uint64_t>(bytes);
      const Placement where = place(value);
      const bool pointer = type.ends_with('*') || type.ends_with("* restrict");
      const bool number = type == "double" || (type.ends_with("long") && where.kind == host);
      if (pointer || (value >= kLowestAddress && where.kind != unknown && !number)) {
        const Typed typed = pointer ? Typed::pointer : type.empty() ? Typed::unknown : Typed::in_struct;
        return add_row(fmt::format("{}: {}", label, examine_pointer(name, where, typed, alignment_of(type))));
      }
    }
    add_row(fmt::format("{}: {}", label, bytes.empty() ? "empty" : format_number(bytes, type)));
  }

  void examine_copy_end(const std::string& name, std::uint64_t address) {
    if (address == 0) return;
    const Placement where = place(address);
    add_row(fmt::format(
        "{}: {}", name,
        where.kind == host ? where.describe() : examine_pointer("its " + name, where, Typed::pointer, 0)));
  }

  ArgumentReport finish() {
    if (left_out_ != 0) report_.rows.push_back({"arguments", fmt::format("and {} more", left_out_)});
    return std::move(report_);
  }

 private:
  // A graph node keeps the addresses that it was made with.
  Placement place(std::uint64_t address) const {
    const state::Work& work = running_.work();
    Placement where = place_address(address, work.began != 0 ? work.began : running_.queued->began);
    if (where.kind == freed_later && where.allocation.freed < running_.queued->began) where.kind = freed;
    return where;
  }

  // Padding holds anything, so only words that land in an allocation are taken for pointers.
  void examine_struct(const std::string& name, const std::string& label, std::span<const std::byte> bytes) {
    std::vector<std::string> rows;
    for (std::size_t offset = 0; offset + sizeof(std::uint64_t) <= bytes.size();
         offset += sizeof(std::uint64_t)) {
      const auto value = read<std::uint64_t>(bytes, offset);
      if (value < kLowestAddress) continue;
      const Placement where = place(value);
      if (where.kind == unknown) continue;
      const std::string text =
          examine_pointer(fmt::format("the word at byte {} of {}", offset, name), where, Typed::in_struct, 0);
      if (where.kind != host) rows.push_back(fmt::format("  at byte {}: {}", offset, text));
    }
    add_row(fmt::format("{}: {}", label, counted(bytes.size(), "byte")));
    left_out_ += rows.size() - std::min(rows.size(), kMostRowsPerStruct);
    rows.resize(std::min(rows.size(), kMostRowsPerStruct));
    for (std::string& row : rows) add_row(std::move(row));
  }

  std::string examine_pointer(const std::string& name, const Placement& where, Typed typed,
                              std::uint64_t alignment) {
    std::string text =
        where.kind == null ? "null" : fmt::format("{:#x}, {}", where.address, where.describe());
    if (where.kind == freed || where.kind == freed_later) suspect_free(name, where);
    if (where.kind == null) offer({kNull, name + " is null"});
    if (where.kind == past_end && typed != Typed::in_struct)
      offer({kNull, name + " points past the end of an allocation"});
    if (where.kind == host && typed != Typed::in_struct && reads_host_memory(running_.stream->device)) {
      offer({kNull, name + " points to ordinary host memory, though this GPU can read that"});
    } else if (where.kind == host && typed != Typed::in_struct) {
      offer({kHost, name + " points to ordinary host memory",
             fmt::format("Copy that data to the GPU before {}.", launch_place())});
    } else if (where.kind == host) {
      offer(
          {kHostInStruct, name + " looks like a pointer to ordinary host memory, though it may be padding"});
    }
    if (where.kind == inside) text += examine_live(name, where, alignment);
    return text;
  }

  // Returns more to say in the argument's row.
  std::string examine_live(const std::string& name, const Placement& where, std::uint64_t alignment) {
    const state::Allocation& block = where.allocation;
    const int device = running_.stream->device;
    std::string remarks;
    if (block.device != device && block.memory != state::Memory::pinned &&
        block.memory != state::Memory::managed) {
      remarks += fmt::format(", on GPU {}", block.device);
      if (!state::has_peer_access(device, block.device)) {
        offer({kOtherGpu,
               fmt::format("it ran on GPU {} but {} is on GPU {}", device, name, block.device),
               fmt::format("Make GPU {} the current device before {}, or enable peer access.", block.device,
                           launch_place()),
               {{"allocated", block.stack}}});
      }
    }
    // A kernel may read any type through vector loads.
    const std::uint64_t actual = where.address & -where.address;
    if (actual < alignment || (error_ == CUDA_ERROR_MISALIGNED_ADDRESS && actual < 16)) {
      remarks += fmt::format(", aligned to only {}", counted(actual, "byte"));
      offer({kOddAddress, fmt::format("{} is aligned to only {}", name, counted(actual, "byte"))});
    }
    if (block.bytes - where.offset() >= kInt32Range) {
      offer({kLargeBuffer,
             fmt::format("{} points into an allocation of {}, large enough to overflow 32-bit indexing", name,
                         format_bytes(block.bytes))});
    }
    return remarks;
  }

  void suspect_free(const std::string& name, const Placement& where) {
    const std::string place = stack::place(where.allocation.freed_at);
    std::vector<Related> related = {{"freed at", where.allocation.freed_at},
                                    {"allocated", where.allocation.stack}};
    if (where.kind == freed && place_address(where.address, running_.queued->began).kind == inside) {
      offer(
          {kNull, fmt::format("{} was freed at {}, but its address has been allocated again", name, place)});
    } else if (where.kind == freed && running_.node != nullptr) {
      offer(
          {kFreed, fmt::format("the graph still holds {}, an address that was freed at {}", name, place),
           fmt::format("Keep the memory freed at {} for as long as the graph is replayed, or capture again.",
                       place),
           std::move(related)});
    } else if (where.kind == freed) {
      offer({kFreed, fmt::format("{} points into memory that was freed at {}", name, place),
             fmt::format("Move the free at {} to after the last use, or allocate again before {}.", place,
                         launch_place()),
             std::move(related)});
    } else if (where.allocation.memory == state::Memory::pooled) {
      // In the kernel's own stream the free would have waited its turn.
      offer({kNull, fmt::format("{} was freed at {}, too soon if that was on another stream", name, place)});
    } else if (where.allocation.memory == state::Memory::mapped) {
      // Plain frees wait for the work.
      offer({kFreedLater,
             fmt::format("{} was unmapped at {} while it may still have been running", name, place),
             fmt::format("Synchronise before the unmapping at {}.", place), std::move(related)});
    }
  }

  std::string launch_place() const { return stack::place(running_.work().stack); }

  void offer(Clue clue) {
    // An assertion or a bad instruction is not explained by an address.
    const bool relevant = error_ == CUDA_ERROR_MISALIGNED_ADDRESS
                              ? clue.weight == kOddAddress
                              : error_ == CUDA_ERROR_ILLEGAL_ADDRESS || error_ == CUDA_ERROR_LAUNCH_FAILED;
    if (relevant && (!report_.clue || clue.weight > report_.clue->weight)) report_.clue = std::move(clue);
  }

  void add_row(std::string text) {
    if (report_.rows.size() < kMostRows) {
      report_.rows.push_back({"arguments", std::move(text)});
    } else {
      ++left_out_;
    }
  }

  const Running& running_;
  int error_;
  ArgumentReport report_;
  std::size_t left_out_ = 0;
};

}  // namespace

std::vector<std::string> parameter_types(std::string_view demangled) {
  if (!demangled.ends_with(')')) return {};
  std::vector<std::string> types;
  std::size_t end = demangled.size() - 1;
  int depth = 0;
  for (std::size_t i = end; i-- > 0;) {
    const char each = demangled[i];
    if (depth == 0 && (each == ',' || each == '(')) {
      if (i + 1 != end) types.emplace(types.begin(), trim(demangled.substr(i + 1, end - i - 1)));
      if (each == '(') return types;
      end = i;
    }
    if (each == ')' || each == '>' || each == '}') ++depth;
    if (each == '(' || each == '<' || each == '{') --depth;
  }
  return {};
}

ArgumentReport examine_arguments(const Running& running, int error) {
  const state::Work& work = running.work();
  Examiner examiner(running, error);
  examiner.examine_copy_end("destination", work.copy.destination);
  examiner.examine_copy_end("source", work.copy.source);
  if (work.kernel != nullptr && !work.arguments.empty()) {
    const auto& parameters = work.kernel->parameters;
    std::vector<std::string> types = parameter_types(work.kernel->name);
    if (types.size() != parameters.size()) types.assign(parameters.size(), "");
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      examiner.examine_parameter(
          i, std::span(work.arguments).subspan(parameters[i].offset, parameters[i].size), types[i]);
    }
  }
  return examiner.finish();
}

}  // namespace cudatrace::checks
