// Turns the loader's message about a CUDA library into its cause.
#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "base/files.h"
#include "base/loaded.h"
#include "base/text.h"
#include "machine/cuda_library.h"
#include "machine/library_check.h"

namespace cudatrace::machine {
namespace {

// A message of the loader, "FILE: REASON", and the process in which it arose.
struct LoadFailure {
  std::string file;
  std::string reason;
  const std::string& requester;
  const std::vector<std::string>& loaded_paths;
  const LibrarySearch& search;
};

// What lies between `start` and the first of `ends` after it.
std::string text_after(std::string_view text, std::string_view start, std::string_view ends) {
  const std::size_t position = text.find(start);
  if (position == std::string_view::npos) return {};
  text.remove_prefix(position + start.size());
  return std::string(text.substr(0, text.find_first_of(ends)));
}

// Copies that pip, conda or a toolkit installed where the loader does not look.
std::vector<std::string> copies_off_path(const LoadFailure& failure, std::string_view name) {
  std::vector<std::string> patterns = {failure.search.root + "/usr/local/cuda*/lib64"};
  if (const std::string prefix = folder_of(folder_of(failure.search.executable));
      path_exists(prefix + "/conda-meta")) {
    patterns.insert(patterns.begin(), prefix + "/lib");
  }
  const auto add_packages_of = [&](const std::string& path) {
    constexpr std::string_view kPackages = "-packages/";
    const std::size_t position = path.rfind(kPackages);
    if (position == std::string::npos) return;
    const std::string pattern = path.substr(0, position + kPackages.size()) + "nvidia/*/lib";
    if (std::count(patterns.begin(), patterns.end(), pattern) == 0)
      patterns.insert(patterns.begin(), pattern);
  };
  std::for_each(failure.loaded_paths.begin(), failure.loaded_paths.end(), add_packages_of);
  add_packages_of(failure.requester);

  std::vector<std::string> copies;
  for (const std::string& pattern : patterns) {
    for (std::string& path : matching_paths(fmt::format("{}/{}", pattern, name)))
      copies.push_back(std::move(path));
  }
  return copies;
}

std::string how_to_install(const libraries::Library& library) {
  if (library.package == libraries::kDriver)
    return "install the NVIDIA driver, or give the container GPU access";
  return fmt::format("install it from the CUDA toolkit, or with pip's {} package for your CUDA version",
                     library.package);
}

std::optional<Finding> not_found(const LoadFailure& failure) {
  const libraries::Library* library = cuda_library(failure.file);
  if (library == nullptr) return std::nullopt;
  const std::string name(file_name(failure.file));
  Finding finding{.id = FindingId::library_missing,
                  .severity = Severity::note,
                  .summary = fmt::format("{} was not found", failure.file),
                  .fix = fmt::format("If the program needs it, {}.", how_to_install(*library)),
                  .repeat_key = name};

  const std::string any_version = fmt::format("{}.so.*", library_stem(name));
  std::vector<std::string> others = copies_off_path(failure, any_version);
  for (const FoundLibrary& each : failure.search.find_all(any_version, failure.requester))
    others.push_back(each.path);
  if (const auto same = copies_off_path(failure, name); !same.empty()) {
    finding.summary += fmt::format(", because {} is not on the search path", folder_of(same.front()));
    finding.fix = fmt::format("If the program needs it, add {} to LD_LIBRARY_PATH before it starts.",
                              folder_of(same.front()));
  } else if (!others.empty() && library_major(name) != library_major(others.front())) {
    finding.summary += fmt::format("; there is only {}", others.front());
    finding.fix = fmt::format("If the program needs it, install {}, or a build of the program that uses {}.",
                              name, file_name(others.front()));
  }
  const char* current = std::getenv("LD_LIBRARY_PATH");
  if (current != nullptr && current != failure.search.library_path) {
    finding.details.push_back(
        {"search path", "LD_LIBRARY_PATH was changed after the process started, which has no effect"});
  }
  return finding;
}

// The file that supplied the library `name`, a shell pattern, to `user`: one that was loaded already, or the
// first found.
std::optional<FoundLibrary> supplier(const LoadFailure& failure, const std::string& name,
                                     const std::string& user) {
  for (const std::string& path : failure.loaded_paths) {
    if (file_name(path) == name) return failure.search.trace(path, user);
  }
  const std::vector<FoundLibrary> found = failure.search.find_all(name, user);
  if (found.empty()) return std::nullopt;
  return found.front();
}

// `user` needs `lacking`, a symbol or a version, which `provider` does not have.
Finding outdated_provider(const LoadFailure& failure, const std::string& user, const FoundLibrary& provider,
                          const std::string& lacking) {
  const std::string name(file_name(provider.path));
  std::vector<std::string> copies;
  for (const FoundLibrary& each : failure.search.find_all(name, user)) copies.push_back(each.path);
  for (const std::string& each : copies_off_path(failure, name)) copies.push_back(each);
  const auto hidden = std::ranges::find_if(
      copies, [&](const std::string& each) { return resolved_path(each) != resolved_path(provider.path); });

  Finding finding{
      .id = FindingId::library_conflict,
      .severity = Severity::warning,
      .summary = fmt::format("{} was found but failed to load, because {} lacks {}", file_name(user),
                             describe_library(provider.path), lacking),
      .fix = fmt::format("Install the release of {} that {} was built for; it is usually a newer one.",
                         library_stem(name), file_name(user)),
      .module = provider.path,
      .details = {{"needed by", user},
                  {"picked up", fmt::format("{}, through {}", provider.path, provider.through)}},
      .repeat_key = provider.path};
  if (const libraries::Library* library = cuda_library(name);
      library != nullptr && library->package == libraries::kDriver) {
    finding.fix =
        fmt::format("Update the NVIDIA driver, or use a build of {} for an older CUDA.", file_name(user));
  }
  if (hidden != copies.end()) {
    finding.details.push_back({"hides", describe_library(*hidden)});
    if (provider.step == SearchStep::library_path) {
      finding.fix = fmt::format("So that {} is used, {}.", *hidden, how_to_avoid(provider));
    }
  }
  return finding;
}

std::optional<Finding> unusable(const LoadFailure& failure, const std::string& file, const std::string& fix) {
  if (!is_cuda_library(file)) return std::nullopt;
  return Finding{.id = FindingId::library_missing,
                 .severity = Severity::warning,
                 .summary = fmt::format("{} was found but failed to load: {}", file, failure.reason),
                 .fix = fix,
                 .module = file,
                 .repeat_key = file};
}

// The name of the library that should define `symbol`, as `user` asks for it.
std::string provider_name(const std::string& user, const std::string& symbol, const std::string& version) {
  // NVIDIA names a library's symbol version after the library.
  if (is_cuda_library(version)) return version;
  const libraries::Library* library = libraries::exporter_of(symbol);
  if (library == nullptr) return {};
  for (const std::string& needed : dynamic_info(user).needed) {
    if (cuda_library(needed) == library) return needed;
  }
  return {};
}

// "undefined symbol: NAME, version VERSION", or from an older loader "symbol NAME version VERSION not defined
// in file …".
std::optional<Finding> missing_symbol(const LoadFailure& failure) {
  // dlsym words a miss in the same way. A library that failed to load is not among the loaded ones.
  // The message names the executable as it was typed.
  const std::string real = resolved_path(failure.file);
  if (std::ranges::any_of(failure.loaded_paths,
                          [&](const std::string& path) { return path == failure.file || path == real; })) {
    return std::nullopt;
  }
  const std::string symbol =
      text_after(failure.reason, failure.reason.starts_with("symbol ") ? "symbol " : "symbol: ", ", ");
  const std::string name = provider_name(failure.file, symbol, text_after(failure.reason, " version ", " "));
  if (const auto provider = name.empty() ? std::nullopt : supplier(failure, name, failure.file)) {
    return outdated_provider(failure, failure.file, *provider, symbol);
  }
  return unusable(failure, failure.file, "Install it and the libraries that it uses from one release.");
}

// "version `VERSION' not found (required by USER)". Here the file is the provider.
std::optional<Finding> missing_version(const LoadFailure& failure) {
  const std::string user = text_after(failure.reason, "(required by ", ")");
  if (!is_cuda_library(failure.file)) {
    return unusable(
        failure, user,
        fmt::format("Use a newer {}, or an older release of this library.", file_name(failure.file)));
  }
  return outdated_provider(failure, user, failure.search.trace(failure.file, user),
                           "version " + text_after(failure.reason, "`", "'"));
}

}  // namespace

std::optional<Finding> explain_load_failure(std::string_view message, const std::string& requester,
                                            const std::vector<std::string>& loaded_paths,
                                            const LibrarySearch& search) {
  const std::size_t colon = message.find(": ");
  if (colon == std::string_view::npos) return std::nullopt;
  const LoadFailure failure{std::string(message.substr(0, colon)), std::string(message.substr(colon + 2)),
                            requester, loaded_paths, search};
  std::optional<Finding> finding;
  if (failure.reason.starts_with("undefined symbol: ") || failure.reason.starts_with("symbol ")) {
    finding = missing_symbol(failure);
  } else if (failure.reason.starts_with("version `")) {
    finding = missing_version(failure);
  } else if (failure.reason.starts_with("file too short") ||
             failure.reason.starts_with("invalid ELF header")) {
    finding = unusable(failure, failure.file,
                       "The file is damaged, or is a link that was copied as text; install it again.");
  } else if (failure.reason.starts_with("failed to map") || failure.reason.starts_with("cannot allocate")) {
    finding = unusable(failure, failure.file,
                       "Check ulimit -v and free memory, and that its file system is not mounted noexec.");
  } else {
    // A 32-bit copy that was passed by, and a message in another language, end here too.
    finding = not_found(failure);
  }
  if (finding) finding->details.push_back({"loader said", std::string(message)});
  return finding;
}

std::optional<Finding> explain_load_failure(std::string_view message, const std::string& requester) {
  // Most failures have nothing to do with CUDA, and must cost nothing.
  const std::vector<std::string> words = split(message, " :,()`'");
  if (std::ranges::none_of(words, [](const std::string& word) {
        return is_cuda_library(word) || libraries::exporter_of(word) != nullptr;
      })) {
    return std::nullopt;
  }
  std::vector<std::string> loaded_paths;
  for (LoadedFile& file : loaded_files()) loaded_paths.push_back(std::move(file.path));
  return explain_load_failure(message, requester, loaded_paths, LibrarySearch::of_this_process());
}

}  // namespace cudatrace::machine
