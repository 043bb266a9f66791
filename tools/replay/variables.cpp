#include "replay/variables.h"

#include <cstring>
#include <map>

#include "child/checked_call.h"
#include "image/cubin_code.h"

namespace cudatrace::replay {
namespace {

using Word = std::uint64_t;
using Offsets = std::vector<std::uint64_t>;

// Below this, the "address" of a function is an offset or an index, which does not move.
constexpr Word kLowestAddress = Word{1} << 32;

struct Placed {
  const snapshot::Variable* saved = nullptr;
  CUdeviceptr address = 0;
  Offsets linked;  // of the words in which the driver puts an address as it loads the code
};

std::map<std::string_view, Offsets> linked_words(const std::string& cubin) {
  std::map<std::string_view, Offsets> found;
  const auto code = image::CubinCode::parse(cubin);
  if (!code) return found;
  std::map<std::uint32_t, std::vector<image::Relocation>> by_section;
  code->elf().for_each_symbol(SHT_SYMTAB, [&](const image::Symbol& symbol) {
    if (symbol.type == STT_FUNC || symbol.type == STT_SECTION || symbol.size < sizeof(Word)) return;
    const auto [relocations, is_new] = by_section.try_emplace(symbol.section);
    if (is_new) relocations->second = code->relocations_of(symbol.section);
    for (const image::Relocation& each : relocations->second) {
      if (image::fits(each.offset - symbol.address, sizeof(Word), symbol.size))
        found[symbol.name].push_back(each.offset - symbol.address);
    }
  });
  return found;
}

void place(const LoadedModule& module, std::vector<Placed>& placed, Restored& restored) {
  auto linked = linked_words(module.saved->cubin);
  for (const snapshot::Variable& variable : module.saved->variables) {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    if (CT_DRIVER(cuModuleGetGlobal)(&address, &bytes, module.handle, variable.name.c_str()) !=
            CUDA_SUCCESS ||
        bytes != variable.bytes) {
      restored.missing.push_back(variable.name);
      continue;
    }
    if (variable.address != 0) restored.moves.add(variable.address, bytes, address);
    if (!variable.contents.empty()) placed.push_back({&variable, address, std::move(linked[variable.name])});
  }
}

// A table of functions, such as a vtable, shows where each of them was and where it is now.
void learn_from_links(const Placed& variable, const AddressSpace& space, Moves& moves) {
  for (const std::uint64_t offset : variable.linked) {
    const Word old = image::value_at<Word>(variable.saved->contents, offset).value_or(0);
    if (old < kLowestAddress || old >= snapshot::kEndOfAddresses || moves.follow(old) || space.holds(old))
      continue;
    Word fresh = 0;
    CT_CHECKED(cuMemcpyDtoH, &fresh, variable.address + offset, sizeof fresh);
    moves.add(old, 0, fresh);
  }
}

}  // namespace

Restored restore_variables(const std::vector<LoadedModule>& modules, const AddressSpace& space) {
  Restored restored{space.moves()};
  std::vector<Placed> placed;
  for (const LoadedModule& module : modules) place(module, placed, restored);
  for (const Placed& variable : placed) learn_from_links(variable, space, restored.moves);
  for (const Placed& variable : placed) {
    std::string contents = variable.saved->contents;
    restored.moves.apply(variable.address, contents);
    CT_CHECKED(cuMemcpyHtoD, variable.address, contents.data(), contents.size());
  }
  return restored;
}

}  // namespace cudatrace::replay
