#include "needs.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "machine/code_owner.h"
#include "machine/library_search.h"
#include "stack/libraries.h"

namespace cudatrace::inspect {
namespace {

// Some libraries name an interpreter too, so that they can print their version.
bool is_program(const image::Elf& elf) {
  const std::vector<Elf64_Phdr> segments = elf.segments();
  return elf.dynamic().soname.empty() &&
         std::ranges::any_of(segments, [](const Elf64_Phdr& each) { return each.p_type == PT_INTERP; });
}

std::vector<machine::FoundLibrary> copies_of(const std::string& name, const std::string& requester,
                                             const std::string& program) {
  static const std::string library_path = machine::LibrarySearch::of_this_process().library_path;
  return machine::LibrarySearch{.library_path = library_path, .executable = program}.find_all(name,
                                                                                              requester);
}

}  // namespace

void Needs::offer(const std::string& name) {
  if (contains(name, ".so")) offered_.emplace(file_name(name));
}

void Needs::add(const Input& input, const image::Elf& elf) {
  if (input.named && is_program(elf)) return follow_program(input.path);
  const image::DynamicInfo info = elf.dynamic();
  offer(info.soname);
  // A wheel's run paths lead to where it will be installed, which is nowhere yet.
  const std::string requester = input.in_wheel ? "" : resolved_path(input.path);
  const bool has_own_path = !input.in_wheel && !(info.rpath.empty() && info.runpath.empty());
  for (const std::string& name : info.needed) {
    const std::string key =
        has_own_path ? join({name, folder_of(requester), info.rpath, info.runpath}, "\n") : name;
    if (!found_.contains(key)) found_[key] = !copies_of(name, requester, "").empty();
    if (!found_[key]) add_unmet(name, input.name, false);
  }
}

// Breadth first, and each name once, like the loader.
void Needs::follow_program(const std::string& program) {
  std::vector<std::string> files{resolved_path(program)};
  std::set<std::string> seen;
  for (std::size_t next = 0; next < files.size(); ++next) {
    const std::string requester = files[next];
    for (const std::string& name : machine::dynamic_info(requester).needed) {
      if (!seen.insert(name).second) continue;
      const std::vector<machine::FoundLibrary> found = copies_of(name, requester, files.front());
      if (found.empty()) {
        add_unmet(name, next == 0 ? program : requester, !libraries::has(name, libraries::of_driver));
      } else {
        files.push_back(found.front().path);
      }
    }
  }
}

void Needs::add_unmet(const std::string& name, const std::string& requester, bool stops_program) {
  MissingLibrary& library = unmet_[name];
  library.name = name;
  library.needed_by.push_back(requester);
  library.from_driver = libraries::has(name, libraries::of_driver);
  library.stops_program |= stops_program;
}

std::vector<MissingLibrary> Needs::missing() const {
  std::vector<MissingLibrary> all;
  for (const auto& [name, library] : unmet_) {
    if (library.stops_program || !offered_.contains(name)) all.push_back(library);
  }
  return all;
}

}  // namespace cudatrace::inspect
