// Each of cudart's functions refers to its own name, to tell it to profilers, and to no other's.
// They lie side by side, over 400 of them, between cudart's private ones. The unwind table says where
// functions begin, and stripping removes neither that nor the names.
#include "interpose/runtime_code.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "processor/code.h"
#include "stack/memory.h"

namespace cudatrace::interpose {
namespace {

using processor::Code;

constexpr std::size_t kFewestFunctions = 200;
// No program has a reason to name this one.
constexpr std::string_view kWitness = "cudaMemcpy_ptds";

Code bytes_of(const LoadedFile& file, const Elf64_Phdr& segment) {
  return {reinterpret_cast<const std::uint8_t*>(file.bias + segment.p_vaddr), segment.p_filesz};
}

void for_each_code_segment(const LoadedFile& file, auto visit) {
  for (const Elf64_Phdr& segment : file.segments) {
    if (segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_X)) visit(bytes_of(file, segment));
  }
}

// The sorted table in .eh_frame_hdr. It is empty unless it has the encodings that all linkers use.
class FunctionTable {
 public:
  explicit FunctionTable(const LoadedFile& file) {
    constexpr std::uint32_t kEncodings = 0x3B031B01;
    for (const Elf64_Phdr& segment : file.segments) {
      if (segment.p_type != PT_GNU_EH_FRAME) continue;
      header_ = bytes_of(file, segment).data();
      const auto* words = reinterpret_cast<const std::uint32_t*>(header_);
      if (words[0] == kEncodings) rows_ = {reinterpret_cast<const Row*>(words + 3), words[2]};
    }
  }

  // Of the last function that begins at or below `at`; -1 if there is none.
  std::ptrdiff_t index_of(const std::uint8_t* at) const {
    return std::ranges::upper_bound(rows_, at - header_, {}, &Row::start) - rows_.begin() - 1;
  }

  // Empty if its description has another encoding.
  Code function(std::ptrdiff_t index) const {
    if (index < 0) return {};
    const std::uint8_t* start = header_ + rows_[index].start;
    const std::uint8_t* range = header_ + rows_[index].description + 8;
    std::array<std::int32_t, 2> distance_and_size{};
    std::memcpy(distance_and_size.data(), range, sizeof distance_and_size);
    return range + distance_and_size[0] == start ? Code(start, distance_and_size[1]) : Code();
  }

 private:
  struct Row {
    std::int32_t start;
    std::int32_t description;
  };

  const std::uint8_t* header_ = nullptr;
  std::span<const Row> rows_;
};

// Empty unless a text such as "cudaMalloc" lies there.
std::string_view name_at(const LoadedFile& file, std::uintptr_t address) {
  for (const Elf64_Phdr& segment : file.segments) {
    const std::uintptr_t offset = address - file.bias - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || (segment.p_flags & ~PF_X) != PF_R || offset >= segment.p_filesz)
      continue;
    const auto* text = reinterpret_cast<const char*>(address);
    const std::string_view name(text, strnlen(text, std::min(segment.p_filesz - offset, sizeof Entry::name)));
    if (name.size() > 4 && name.starts_with("cuda") && std::isupper(static_cast<unsigned char>(name[4])) != 0)
      return name;
  }
  return {};
}

// Up to CUDA 12.6, the functions read their names from a table.
std::optional<std::uintptr_t> pointer_at(const LoadedFile& file, std::uintptr_t address) {
  const bool is_data = std::ranges::any_of(file.segments, [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && (each.p_flags & PF_W) != 0 &&
           address - file.bias - each.p_vaddr < each.p_filesz;
  });
  return is_data && address % sizeof address == 0 ? std::optional(stack::peek<std::uintptr_t>(address))
                                                  : std::nullopt;
}

// By each function's place in the table, for those that mention just one name.
std::map<std::ptrdiff_t, std::string_view> mentioned_names(const LoadedFile& file,
                                                           const FunctionTable& table) {
  std::map<std::ptrdiff_t, std::string_view> names;
  for_each_code_segment(file, [&](Code code) {
    processor::for_each_data_reference(code, [&](const std::uint8_t* at, std::uintptr_t target) {
      const std::string_view name = name_at(file, pointer_at(file, target).value_or(target));
      if (name.empty()) return;
      std::string_view& known = names.try_emplace(table.index_of(at), name).first->second;
      if (known != name) known = {};
    });
  });
  std::erase_if(names, [](const auto& each) { return each.first < 0 || each.second.empty(); });
  return names;
}

}  // namespace

RuntimeFunctions find_runtime_functions(const LoadedFile& file) {
  const FunctionTable table(file);
  const auto names = mentioned_names(file, table);
  const auto is_witness = [](const auto& each) { return each.second == kWitness; };
  if (std::ranges::count_if(names, is_witness) != 1) return {};
  std::ptrdiff_t index = std::ranges::find_if(names, is_witness)->first;
  while (names.contains(index - 1)) --index;

  RuntimeFunctions functions;
  for (; names.contains(index); ++index) {
    const Code code = table.function(index);
    if (!code.empty()) functions[reinterpret_cast<std::uintptr_t>(code.data())] = names.at(index);
  }
  return functions.size() >= kFewestFunctions ? functions : RuntimeFunctions();
}

std::vector<RuntimeCall> find_runtime_calls(const LoadedFile& file, const RuntimeFunctions& functions) {
  if (functions.empty()) return {};
  const FunctionTable table(file);
  const std::uintptr_t first = functions.begin()->first;
  const std::uintptr_t last = functions.rbegin()->first;
  std::vector<RuntimeCall> calls;
  for_each_code_segment(file, [&](Code code) {
    processor::for_each_direct_call(code, [&](const std::uint8_t* at, std::uintptr_t target) {
      const auto called = target >= first && target <= last ? functions.find(target) : functions.end();
      const Entry* entry = called != functions.end() ? find_entry(called->second) : nullptr;
      if (entry != nullptr && processor::begins_instruction(table.function(table.index_of(at)), at))
        calls.push_back({at, entry, reinterpret_cast<void*>(target)});
    });
  });
  std::ranges::sort(calls, {}, &RuntimeCall::at);
  return calls;
}

}  // namespace cudatrace::interpose
