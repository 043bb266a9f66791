// A call of one of NVIDIA's libraries returned a failed status.
#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/library_rules.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostLines = 6;
constexpr std::size_t kLongestLine = 400;

struct Advice {
  std::string_view part;  // of the status's name or the call's
  std::string_view text;  // the place fills the braces
};

// clang-format off
constexpr auto kByStatus = std::to_array<Advice>({
    {"ERROR_COMPILATION", "Correct the source that is compiled at {}, starting with the log's first error."},
    {"OPTION", "Correct the options at {}. If they name a GPU that this release does not know, install a newer one."},
    {"UNRECOGNIZED_ARCH", "Install a newer nvJitLink, or link for an older GPU at {}."},
    {"BUILTIN_OPERATION", "Put the libnvrtc-builtins of this very release of NVRTC on the library path before {}."},
    {"OUTDATED_LIBRARY", "Install an nvJitLink at least as new as the toolkit that made the code linked at {}."},
    {"ALLOC", "Free some memory before {}; a framework's cache cannot be used by a library, so empty or cap it."},
    {"ARCH_MISMATCH", "Use a release of the library that supports this GPU, or other types, at {}."},
    {"VERSION_MISMATCH", "Load all of the library's files from one release before {}; look in LD_LIBRARY_PATH for another."},
    {"SUBLIBRARY", "Put all of cuDNN's files, from one release, on the library path before {}."},
    {"MISSING_DEPENDENCY", "Put NVRTC and nvJitLink of cuFFT's own release on the library path before {}."},
    {"INVALID_PLAN", "Check that the plan used at {} was made without an error and has not been destroyed."},
    {"ncclRemoteError", "Look for the rank that failed or ended first; the call at {} only lost its connection."},
    {"ncclSystemError", "Check the network interface (NCCL_SOCKET_IFNAME) and the size of /dev/shm, and run again "
                        "with NCCL_DEBUG=INFO to see which system call failed behind {}."},
});

// The variables that make a library say why.
constexpr auto kLogs = std::to_array<Advice>({
    {"cublasLt", "CUBLASLT_LOG_LEVEL=1"},
    {"cublas", "CUBLAS_LOGINFO_DBG=1 CUBLAS_LOGDEST_DBG=stderr CUBLASLT_LOG_LEVEL=1"},
    {"cudnn", "CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr"},
    {"cusparse", "CUSPARSE_LOG_LEVEL=1"},
    {"cusolverDn", "CUSOLVERDN_LOG_LEVEL=1"},
    {"nccl", "NCCL_DEBUG=INFO"},
});
// clang-format on

std::string_view advice_in(std::span<const Advice> table, std::string_view name) {
  const auto found =
      std::ranges::find_if(table, [&](const Advice& each) { return contains(name, each.part); });
  return found != table.end() ? found->text : "";
}

// In quotes, which is how masking tells foreign words from ours.
std::string in_quotes(std::string_view line) {
  std::string text = clip(line, kLongestLine);
  std::ranges::replace(text, '"', '\'');
  std::ranges::replace(text, '\\', '/');
  return '"' + text + '"';
}

// A compiler's log also has warnings, and indented lines of the program's source. Those are left out.
std::vector<std::string> telling_lines(const LibraryCall& call) {
  std::vector<std::string> lines = split(call.says, "\r\n");
  const auto is_error = [&](const std::string& line) {
    const std::string lower = lower_case(line);
    return (contains(lower, "error") || contains(lower, "fatal")) && contains(line, ":") &&
           (call.says.starts_with(line) || contains(call.says, "\n" + line));
  };
  if (call.compiles) {
    std::vector<std::string> errors;
    for (auto line = lines.begin(); line != lines.end() && errors.size() < kMostLines; ++line) {
      if (is_error(*line)) errors.push_back(*line);
    }
    if (!errors.empty()) return errors;
  }
  lines.resize(std::min(lines.size(), call.compiles ? 1 : kMostLines));
  return lines;
}

std::string for_more(const LibraryCall& call) {
  const std::string_view log = advice_in(kLogs, call.name);
  return log.empty() ? "" : fmt::format("; run again with {} for {}'s own log", log, call.library);
}

std::string next_step(const LibraryCall& call, const std::string& place) {
  if (const std::string_view advice = advice_in(kByStatus, call.status); !advice.empty())
    return fmt::format(fmt::runtime(advice), place);
  if (call.compiles) return fmt::format("Correct the code or the options that are given at {}.", place);
  if (is_unsupported(call))
    return fmt::format("Use types, sizes and alignments at {} that {} supports on this GPU{}.", place,
                       call.name, for_more(call));
  if (blames_arguments(call)) {
    return call.says.empty() ? fmt::format("Compare the arguments at {} with {}'s manual{}.", place,
                                           call.library, for_more(call))
                             : fmt::format("Correct what {}'s message names at {}.", call.library, place);
  }
  if (contains(call.status, "NOT_INITIALIZED") && !contains(call.name, "Create"))
    return fmt::format("Check that the handle used at {} was created without an error, and is still alive.",
                       place);
  return fmt::format(
      "Check that the GPU has free memory, and that all that is used at {} belongs to the current GPU{}.",
      place, for_more(call));
}

// A library has few statuses for all that CUDA can refuse it.
Cause blame_inner(const Failure& failure, const std::string& failed) {
  const Failure& inner = failure.inner.front();
  Cause cause = cause_of(inner);
  const bool certain = inner.shortage || inner.launch;
  cause.summary = fmt::format("{}{} because {}", failed, certain ? "" : ", probably", cause.summary);
  if (cause.id == FindingId::api_error) {
    cause.id = FindingId::library_error;
    cause.fix = next_step(*failure.library, failure.site.place);
  }
  if (!inner.call.explanation.empty() && !inner.shortage)
    cause.rows.push_back({"driver says", inner.call.explanation});
  return cause;
}

Cause find_cause(const Failure& failure, const std::vector<std::string>& lines) {
  const LibraryCall& call = *failure.library;
  const std::string& place = failure.site.place;
  const std::string failed = fmt::format("{} failed with {}", call.name, call.status);
  if (!failure.inner.empty()) return blame_inner(failure, failed);
  if (const auto rule = broken_rule(call)) {
    return {FindingId::library_error, rule->kind, Degree::seen, fmt::format("{}: {}", failed, rule->what),
            fmt::format("{} at {}.{}{}", rule->fix, place, rule->hint.empty() ? "" : " ", rule->hint)};
  }
  if (const auto& conflict = failure.verdict) {
    return {FindingId::library_error,
            "conflict",
            Degree::inferred,
            fmt::format("{}, probably because {}", failed, conflict->summary),
            conflict->fix,
            conflict->details};
  }
  if (lines.empty()) return {FindingId::library_error, "", Degree::unknown, failed, next_step(call, place)};
  // NCCL keeps one message for the whole process, and never clears it.
  return {FindingId::library_error, without_numbers(lines.front()), Degree::seen,
          fmt::format("{}{} {}", failed, call.library == "NCCL" ? "; its last message is" : ":",
                      in_quotes(lines.front())),
          next_step(call, place)};
}

}  // namespace

std::optional<Cause> library_error(const Failure& failure) {
  if (!failure.library) return std::nullopt;
  const std::vector<std::string> lines = telling_lines(*failure.library);
  Cause cause = find_cause(failure, lines);
  const bool told_in_full = lines.size() == 1 && contains(cause.summary, in_quotes(lines.front()));
  for (const std::string& line : lines)
    cause.rows.push_back({failure.library->compiles ? "its log" : failure.library->library + " says",
                          in_quotes(line), told_in_full});
  return cause;
}

}  // namespace cudatrace::explain
