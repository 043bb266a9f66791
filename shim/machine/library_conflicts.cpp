// Finds libraries that are shipped as a set but were loaded from different releases.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "machine/cuda_library.h"
#include "machine/library_check.h"

namespace cudatrace::machine {
namespace {

// Libraries that call each other through private interfaces. Other pairs, such as cuSOLVER and cuBLAS,
// use public ones, and different major versions live side by side, so neither is a conflict.
struct LibrarySet {
  std::string_view leader;
  std::string_view companions;  // how their names start
  bool shares_major;            // whether the number after .so. says which leader a companion serves
  std::string_view symptom;
};

constexpr auto kSets = std::to_array<LibrarySet>({
    {"libcublas", "libcublasLt", true, "ordinary matrix products can fail with CUBLAS_STATUS_INVALID_VALUE"},
    {"libcudnn", "libcudnn_", true, "cuDNN can fail with a version mismatch or an undefined symbol"},
    {"libcuda", "libnvidia-ptxjitcompiler", false, "compiling PTX can fail"},
});

bool same_name(std::string_view a, std::string_view b) {
  return library_stem(a) == library_stem(b) && library_major(a) == library_major(b);
}

// One source may give "9.1.0" for the release that another calls "9.1.0.70".
bool same_release(const std::string& a, const std::string& b) {
  return (a + ".").starts_with(b + ".") || (b + ".").starts_with(a + ".");
}

// The copy of `companion` that was shipped beside `leader`.
std::string own_copy(const std::string& leader, const std::string& companion) {
  return fmt::format("{}/{}", folder_of(leader), file_name(companion));
}

bool are_mismatched(const std::string& leader, const std::string& companion) {
  // The usual case, and it costs no more than a few system calls.
  if (folder_of(resolved_path(leader)) == folder_of(resolved_path(companion))) return false;
  const std::string leader_release = library_release(leader);
  const std::string companion_release = library_release(companion);
  if (!leader_release.empty() && !companion_release.empty())
    return !same_release(leader_release, companion_release);
  // Packagers rewrite a library's run path, which changes its size by a few pages. Another release differs by
  // more.
  constexpr std::uint64_t kRepackaging = 256 * 1024;
  const std::uint64_t shipped = InputFile(own_copy(leader, companion)).size();
  const std::uint64_t loaded = InputFile(companion).size();
  return shipped != 0 && loaded != 0 && std::max(shipped, loaded) - std::min(shipped, loaded) > kRepackaging;
}

Finding mixed_releases(const LibrarySet& set, const std::string& leader, const std::string& companion,
                       const LibrarySearch& search) {
  const FoundLibrary leader_route = search.trace(leader, "");
  const FoundLibrary companion_route = search.trace(companion, leader);
  // The intruder is the one that a path setting brought in ahead of the other's own copy.
  const bool leader_intrudes =
      leader_route.step == SearchStep::library_path && companion_route.step != SearchStep::library_path;
  const FoundLibrary& intruder = leader_intrudes ? leader_route : companion_route;
  const std::string remedy =
      intruder.step == SearchStep::library_path
          ? how_to_avoid(intruder)
          : fmt::format("put {} first in LD_LIBRARY_PATH, or uninstall one of the two releases",
                        resolved_path(folder_of(leader)));
  return {.id = FindingId::library_conflict,
          .severity = Severity::warning,
          .summary = fmt::format("{} is running with {}, which is of another release",
                                 describe_library(leader), describe_library(companion)),
          .fix = fmt::format("So that both come from one place, {}.", remedy),
          .module = intruder.path,
          .details = {{"loaded", leader},
                      {"loaded", fmt::format("{}, through {}", companion, companion_route.through)},
                      {"effect", std::string(set.symptom)}},
          .repeat_key = leader};
}

Finding second_copy(const std::string& first, const std::string& second) {
  return {.id = FindingId::library_conflict,
          .severity = Severity::note,
          .summary = fmt::format("{} is loaded twice, from {} and from {}", file_name(first),
                                 folder_of(first), folder_of(second)),
          .fix = "This is usually harmless, but libraries that ask for it by name all get the first copy.",
          .module = second,
          .repeat_key = second};
}

}  // namespace

std::vector<Finding> find_conflicts(const std::vector<std::string>& loaded_paths,
                                    const LibrarySearch& search) {
  std::vector<Finding> findings;
  // The loader gives the first copy of a name to all who ask for it, so only first copies work together.
  std::vector<std::string> first_copies;
  for (const std::string& path : loaded_paths) {
    if (!is_cuda_library(path)) continue;
    const auto first =
        std::ranges::find_if(first_copies, [&](const std::string& each) { return same_name(each, path); });
    if (first == first_copies.end()) {
      first_copies.push_back(path);
    } else {
      findings.push_back(second_copy(*first, path));
    }
  }
  for (const LibrarySet& set : kSets) {
    for (const std::string& leader : first_copies) {
      if (library_stem(leader) != set.leader) continue;
      const auto stranger = std::ranges::find_if(first_copies, [&](const std::string& each) {
        return library_stem(each).starts_with(set.companions) &&
               // A wheel's private copy has a hash in its name, and serves that wheel alone.
               !contains(library_stem(each).substr(set.companions.size()), "-") &&
               (!set.shares_major || library_major(each) == library_major(leader)) &&
               are_mismatched(leader, each);
      });
      if (stranger != first_copies.end()) findings.push_back(mixed_releases(set, leader, *stranger, search));
    }
  }
  return findings;
}

}  // namespace cudatrace::machine
