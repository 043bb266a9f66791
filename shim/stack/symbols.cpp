#include "stack/symbols.h"

#include <algorithm>
#include <map>

#include "image/elf.h"

namespace cudatrace::stack {
namespace {

// One pass over the table for all frames: libtorch has half a million symbols, too many to keep sorted.
void name_in_file(const std::string& path, const std::string& build_id, std::vector<Frame*>& frames) {
  const std::optional<image::Elf> elf = image::Elf::open(path);
  if (!elf || (!build_id.empty() && elf->build_id() != build_id)) return;
  std::ranges::sort(frames, [](const Frame* a, const Frame* b) { return a->offset < b->offset; });
  const auto visit = [&](const image::Symbol& symbol) {
    if (!symbol.defined || symbol.type != STT_FUNC) return;
    auto frame = std::partition_point(frames.begin(), frames.end(),
                                      [&](const Frame* one) { return one->offset < symbol.address; });
    for (; frame != frames.end() && (*frame)->offset - symbol.address < symbol.size; ++frame) {
      // Suffixes such as ".cold", ".isra.0" and "@@GLIBC_2.34" mean nothing to the user.
      const std::string_view name = symbol.name.substr(0, symbol.name.find_first_of(".@"));
      if ((*frame)->function.empty()) (*frame)->function = demangle(std::string(name));
    }
  };
  // Exported names first: of a function's aliases, those are the ones that people know.
  elf->for_each_symbol(SHT_DYNSYM, visit);
  if (std::ranges::any_of(frames, [](const Frame* frame) { return frame->function.empty(); })) {
    elf->for_each_symbol(SHT_SYMTAB, visit);
  }
}

}  // namespace

void name_from_symbols(std::vector<Frame>& frames) {
  std::map<std::pair<std::string, std::string>, std::vector<Frame*>> by_file;
  for (Frame& frame : frames) {
    if (!frame.module.empty()) by_file[{frame.module, frame.build_id}].push_back(&frame);
  }
  for (auto& [file, its_frames] : by_file) name_in_file(file.first, file.second, its_frames);
}

}  // namespace cudatrace::stack
