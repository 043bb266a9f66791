#include "image/cubin_code.h"

#include <algorithm>

#include "image/cubin.h"
#include "image/sass.h"

namespace cudatrace::image {
namespace {

// .nv.callgraph has pairs of numbers, in lists that each start with 0 and one of these.
constexpr std::int32_t kDirectCalls = -1;
constexpr std::int32_t kPointerCalls = -3;

// A record of .nv.info.
struct Attribute {
  std::uint8_t format;
  std::uint8_t name;
  std::uint16_t bytes;  // that follow, in the format kSized
};
constexpr std::uint8_t kSized = 4;
constexpr std::uint8_t kMinimumStack = 0x12;
constexpr std::uint32_t kUnbounded = UINT32_MAX;

// From sm_90 on, a kernel's section of shared memory starts with a part that is the system's.
constexpr std::uint64_t kReservedShared = 1024;
constexpr std::uint64_t kDynamicSharedAlignment = 16;

using Pair = std::array<std::int32_t, 2>;

std::optional<std::uint32_t> attribute_of(Bytes records, std::uint8_t name, std::uint32_t function) {
  for (std::uint64_t offset = 0; const auto record = value_at<Attribute>(records, offset);) {
    offset += sizeof(Attribute);
    if (record->format != kSized) continue;
    const auto values = value_at<std::array<std::uint32_t, 2>>(slice(records, offset, record->bytes), 0);
    if (record->name == name && values && (*values)[0] == function) return (*values)[1];
    offset += record->bytes;
  }
  return std::nullopt;
}

std::set<std::uint32_t> reached_from(const std::multimap<std::uint32_t, std::uint32_t>& calls,
                                     std::uint32_t start) {
  std::set<std::uint32_t> reached{start};
  for (std::vector<std::uint32_t> open{start}; !open.empty();) {
    auto [call, end] = calls.equal_range(open.back());
    for (open.pop_back(); call != end; ++call) {
      if (reached.insert(call->second).second) open.push_back(call->second);
    }
  }
  return reached;
}

// Peels off the functions that nothing calls any more. What stays is in a cycle, or behind one.
bool has_cycle(const std::multimap<std::uint32_t, std::uint32_t>& calls, std::uint32_t start) {
  std::map<std::uint32_t, std::size_t> callers;
  const std::set<std::uint32_t> reached = reached_from(calls, start);
  for (const auto& [caller, callee] : calls) callers[callee] += reached.count(caller);
  if (callers[start] != 0) return true;
  std::size_t peeled = 0;
  for (std::vector<std::uint32_t> open{start}; !open.empty(); ++peeled) {
    auto [call, end] = calls.equal_range(open.back());
    for (open.pop_back(); call != end; ++call) {
      if (--callers[call->second] == 0) open.push_back(call->second);
    }
  }
  return peeled != reached.size();
}

}  // namespace

std::optional<CubinCode> CubinCode::parse(Bytes cubin) {
  auto elf = Elf::parse(cubin);
  if (!elf || elf->header().e_machine != EM_CUDA || !elf->table().damage.empty()) return std::nullopt;
  CubinCode code(std::move(*elf));
  code.capability_ = read_cubin(BufferSource(cubin)).target.capability;
  code.elf_.for_each_symbol(SHT_SYMTAB, [&](const Symbol& symbol) { code.symbols_.push_back(symbol); });
  code.read_call_graph();
  return code;
}

void CubinCode::read_call_graph() {
  const Bytes graph = elf_.section(".nv.callgraph");
  has_call_graph_ = !graph.empty();
  std::int32_t list = 0;
  for (std::uint64_t offset = 0; const auto pair = value_at<Pair>(graph, offset); offset += sizeof(Pair)) {
    const auto [from, to] = *pair;
    if (from == 0) {
      list = to;
    } else if (list == kDirectCalls) {
      calls_.emplace(from, to);
    } else if (list == kPointerCalls) {
      pointer_callers_.insert(from);
    }
  }
}

std::optional<std::uint32_t> CubinCode::find_function(std::string_view mangled_name) const {
  const auto found = std::ranges::find_if(
      symbols_, [&](const Symbol& each) { return each.type == STT_FUNC && each.name == mangled_name; });
  if (found == symbols_.end()) return std::nullopt;
  return static_cast<std::uint32_t>(found - symbols_.begin());
}

bool CubinCode::is_kernel(std::uint32_t function) const { return is_kernel_symbol(symbol(function)); }

std::vector<std::uint32_t> CubinCode::device_functions() const {
  std::vector<std::uint32_t> found;
  for (std::uint32_t index = 0; index < symbols_.size(); ++index) {
    const Symbol& each = symbols_[index];
    if (each.type == STT_FUNC && each.defined && each.address == 0 && !is_kernel(index))
      found.push_back(index);
  }
  return found;
}

std::uint32_t CubinCode::function_at(std::uint32_t outer, std::uint64_t offset) const {
  std::uint32_t found = outer;
  for (std::uint32_t index = 0; index < symbols_.size(); ++index) {
    const Symbol& each = symbols_[index];
    if (each.type == STT_FUNC && each.section == symbol(outer).section && offset - each.address < each.size &&
        each.address > symbol(found).address)
      found = index;
  }
  return found;
}

Bytes CubinCode::code_of(std::uint32_t function) const {
  return symbol(function).defined ? elf_.section(symbol(function).section) : Bytes();
}

std::vector<Relocation> CubinCode::relocations_of(std::uint32_t section) const {
  std::vector<Relocation> found;
  const auto& sections = elf_.table().sections;
  for (std::uint32_t index = 0; index < sections.size(); ++index) {
    const bool has_addends = sections[index].sh_type == SHT_RELA;
    if ((!has_addends && sections[index].sh_type != SHT_REL) || sections[index].sh_info != section) continue;
    const Bytes table = elf_.section(index);
    for (std::uint64_t at = 0; const auto entry = value_at<Elf64_Rel>(table, at);
         at += has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel)) {
      const auto addend = has_addends ? value_at<std::uint32_t>(table, at + sizeof(Elf64_Rel))
                                      : value_at<std::uint32_t>(elf_.section(section), entry->r_offset);
      found.push_back(
          {entry->r_offset, static_cast<std::uint32_t>(ELF64_R_SYM(entry->r_info)), addend.value_or(0)});
    }
  }
  return found;
}

CubinCode::Reach CubinCode::reach_of(std::uint32_t kernel) const {
  Reach reach{reached_from(calls_, kernel)};
  reach.whole = has_call_graph_ && std::ranges::none_of(reach.functions, [&](std::uint32_t each) {
                  return pointer_callers_.contains(each);
                });
  return reach;
}

std::optional<bool> CubinCode::calls(std::uint32_t kernel, std::string_view function) const {
  const auto callee = find_function(function);
  if (!callee) return false;
  const Reach reach = reach_of(kernel);
  if (reach.functions.contains(*callee)) return true;
  return reach.whole ? std::optional(false) : std::nullopt;
}

bool CubinCode::add_inner_calls(std::uint32_t outer, Calls& into) const {
  const Bytes code = code_of(outer);
  std::map<std::uint64_t, std::uint32_t> starts;
  for (std::uint32_t index = 0; index < symbols_.size(); ++index) {
    if (symbols_[index].type == STT_FUNC && symbols_[index].section == symbol(outer).section)
      starts[symbols_[index].address] = index;
  }
  if (starts.size() <= 1) return true;
  bool all_told = capability_ >= kFirstKnownMachineCode;
  std::uint32_t caller = outer;
  for (std::uint64_t offset = 0; offset < code.size(); offset += kInstructionBytes) {
    if (starts.contains(offset)) caller = starts[offset];
    const Instruction instruction(code.substr(offset), capability_);
    all_told &= !instruction.calls_through_register();
    const auto distance = instruction.call_distance();
    const auto callee = distance ? starts.find(offset + kInstructionBytes + *distance) : starts.end();
    if (callee != starts.end()) into.emplace(caller, callee->second);
  }
  return all_told;
}

// Only the device linker marks a stack as unbounded. The assembler alone gives what it could add up.
std::optional<bool> CubinCode::recurses(std::uint32_t kernel) const {
  const Reach reach = reach_of(kernel);
  Calls calls = calls_;
  bool all_told = reach.whole;
  for (const std::uint32_t function : reach.functions) {
    if (symbol(function).defined) all_told &= add_inner_calls(function, calls);
  }
  if (has_cycle(calls, kernel)) return true;
  return all_told ? std::optional(false) : std::nullopt;
}

std::optional<std::uint64_t> CubinCode::stack_bytes(std::uint32_t kernel) const {
  const auto bytes = attribute_of(elf_.section(".nv.info"), kMinimumStack, kernel);
  if (!bytes || *bytes == kUnbounded) return std::nullopt;
  return *bytes;
}

const Elf64_Shdr* CubinCode::shared_section(std::uint32_t kernel) const {
  return elf_.table().find(".nv.shared." + std::string(symbol(kernel).name));
}

std::uint64_t CubinCode::static_shared_bytes(std::uint32_t kernel) const {
  const Elf64_Shdr* section = shared_section(kernel);
  const std::uint64_t bytes = section != nullptr ? section->sh_size : 0;
  return capability_ >= 90 && bytes >= kReservedShared ? bytes - kReservedShared : bytes;
}

// A cubin does not list who uses it. If any kernel does, all get a section that is aligned for it.
std::optional<bool> CubinCode::uses_dynamic_shared(std::uint32_t kernel) const {
  const Elf64_Shdr* section = shared_section(kernel);
  if (static_shared_bytes(kernel) != 0)
    return section->sh_addralign < kDynamicSharedAlignment ? std::optional(false) : std::nullopt;
  const Reach reach = reach_of(kernel);
  const bool may_hide = !reach.whole || capability_ < kFirstKnownMachineCode;
  for (const std::uint32_t function : reach.functions) {
    const Bytes code = code_of(function);
    for (std::uint64_t offset = 0; offset < code.size(); offset += kInstructionBytes) {
      const auto access = Instruction(code.substr(offset), capability_).access();
      if (access && access->space == Space::shared) return true;
    }
  }
  // It may still get there through a generic pointer, or by an asynchronous copy.
  return section != nullptr || may_hide ? std::nullopt : std::optional(false);
}

}  // namespace cudatrace::image
