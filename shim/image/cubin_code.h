// The functions of a cubin: their machine code, their calls, and what they need to run.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "image/elf.h"

namespace cudatrace::image {

struct Relocation {
  std::uint64_t offset = 0;
  std::uint32_t symbol = 0;
  std::uint64_t addend = 0;
};

// Trusts nothing in the cubin. The caller keeps its bytes alive. Functions go by their symbol's index.
class CubinCode {
 public:
  // All that a kernel may run.
  struct Reach {
    std::set<std::uint32_t> functions;  // itself, and what it calls by name
    bool whole = false;                 // the cubin lists its calls, and none goes through a pointer
  };

  static std::optional<CubinCode> parse(Bytes cubin);

  const Elf& elf() const { return elf_; }
  int capability() const { return capability_; }
  // A null symbol for an index that does not exist.
  const Symbol& symbol(std::uint32_t index) const { return symbols_[index < symbols_.size() ? index : 0]; }
  std::optional<std::uint32_t> find_function(std::string_view mangled_name) const;
  bool is_kernel(std::uint32_t function) const;
  // Those with a section of their own. Without -rdc or -G, a kernel's section holds a copy of its callees.
  std::vector<std::uint32_t> device_functions() const;
  // The innermost function at an offset in another's section.
  std::uint32_t function_at(std::uint32_t outer, std::uint64_t offset) const;

  // The whole section that holds a function; empty for one that the driver supplies.
  Bytes code_of(std::uint32_t function) const;
  std::vector<Relocation> relocations_of(std::uint32_t section) const;

  Reach reach_of(std::uint32_t kernel) const;
  // These are empty where the cubin does not show it.
  std::optional<bool> calls(std::uint32_t kernel, std::string_view function) const;
  std::optional<bool> recurses(std::uint32_t kernel) const;
  std::optional<std::uint64_t> stack_bytes(std::uint32_t kernel) const;
  std::optional<bool> uses_dynamic_shared(std::uint32_t kernel) const;
  std::uint64_t static_shared_bytes(std::uint32_t kernel) const;

 private:
  using Calls = std::multimap<std::uint32_t, std::uint32_t>;

  explicit CubinCode(Elf elf) : elf_(std::move(elf)) {}
  void read_call_graph();
  // Adds the calls between the functions in a section. Returns whether all of them could be told.
  bool add_inner_calls(std::uint32_t outer, Calls& into) const;
  const Elf64_Shdr* shared_section(std::uint32_t kernel) const;

  Elf elf_;
  int capability_ = 0;
  std::vector<Symbol> symbols_{1};
  bool has_call_graph_ = false;
  Calls calls_;
  std::set<std::uint32_t> pointer_callers_;
};

}  // namespace cudatrace::image
