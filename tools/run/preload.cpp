#include "run/preload.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "image/elf.h"
#include "report/files.h"
#include "report/process.h"

namespace cudatrace::tools {
namespace {

void append_to(const char* name, const std::string& entry) {
  const std::string present = report::variable(name);
  setenv(name, (trim(present).empty() ? entry : present + ":" + entry).c_str(), 1);
}

std::string find_program(const std::string& name) {
  if (contains(name, "/")) return name;
  for (const std::string& folder : split(report::variable("PATH"), ":")) {
    std::string path = std::filesystem::path(folder) / name;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

bool gains_privileges(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 &&
         (((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
          ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
          (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0));
}

}  // namespace

void add_preload(const std::string& library) {
  // The library says the same, but not to a program that has sanitizer defaults of its own.
  append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
  // A second copy would trace each call twice.
  for (const std::string& entry : split(report::variable("LD_PRELOAD"), ": ")) {
    if (file_name(entry) == file_name(library)) return;
  }
  if (library.find_first_of(":;") != std::string::npos) {
    throw BadInput("the loader cannot preload " + library + "; install cudatrace in a path without : or ;");
  }
  // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not.
  const bool has_space = contains(library, " ");
  if (has_space) append_to("LD_LIBRARY_PATH", std::filesystem::path(library).parent_path());
  append_to("LD_PRELOAD", has_space ? std::string(file_name(library)) : library);
}

std::string preload_obstacle(const std::string& program) {
  const std::string path = find_program(program);
  if (gains_privileges(path)) return "it runs with raised privileges";
  if (read_file(path, EI_CLASS + 1) == ELFMAG "\1") return "it is a 32-bit program";
  const auto elf = image::Elf::open(path);
  if (!elf) return {};
  const auto segments = elf->segments();
  const bool has_loader =
      std::ranges::any_of(segments, [](const auto& each) { return each.p_type == PT_INTERP; });
  // The loader itself has no PT_INTERP either, but it has a soname.
  return has_loader || !elf->dynamic().soname.empty() ? "" : "it is linked statically";
}

}  // namespace cudatrace::tools
