// A segmentation fault, an abort or their like in a process that has used CUDA.
#include "explain/host_crash.h"

#include <csignal>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/bad_handle.h"
#include "explain/library_operands.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using Kind = Placement::Kind;

// Linux maps nothing below this.
constexpr std::uint64_t kNearNull = 64 << 10;

std::string_view signal_name(const Crash& crash) {
  switch (crash.signal) {
    case SIGSEGV:
      return "SIGSEGV";
    case SIGBUS:
      return "SIGBUS";
    case SIGILL:
      return "SIGILL";
    case SIGFPE:
      return "SIGFPE";
    default:
      return "SIGABRT";
  }
}

// "cudaMemcpy crashed with SIGSEGV".
std::string headline(const Crash& crash) {
  return fmt::format("{} crashed with {}", crash.call.empty() ? "the program" : crash.call,
                     signal_name(crash));
}

// "the program crashed with SIGSEGV: host code read `what`".
std::string touched(const Crash& crash, std::string_view what) {
  const std::string_view verb = crash.jumped                        ? "called"
                                : crash.access == AccessKind::read  ? "read"
                                : crash.access == AccessKind::write ? "wrote to"
                                                                    : "touched";
  return fmt::format("{}: {} {} {}", headline(crash), crash.call.empty() ? "host code" : "it", verb, what);
}

Cause about_block(const Block& block, std::string summary, std::string fix) {
  Cause cause{.summary = std::move(summary), .fix = std::move(fix)};
  if (block.freed) cause.related.push_back({"freed at", block.freed.stack});
  if (block.made && (block.tensor || !block.pool)) cause.related.push_back({"allocated", block.made.stack});
  return cause;
}

bool is_on_gpu(const Block& block) {
  return block.memory != Memory::pinned && block.memory != Memory::managed;
}

std::optional<Cause> dead_handle(const Crash& crash) {
  if (!crash.handle) return std::nullopt;
  return blame_handle(*crash.handle, headline(crash), crash.site, crash.call_destroys);
}

std::optional<Cause> given_to_free(const Crash& crash) {
  if (!crash.in_free) return std::nullopt;
  const Block& block = crash.where->block;
  return about_block(
      block,
      fmt::format("{}: free or delete was given {}{}", headline(crash),
                  is_on_gpu(block) ? "GPU memory, " : "", describe(block)),
      block.freed ? fmt::format("Remove the call at {}.", crash.site.place)
                  : fmt::format("Use {} at {}.", block.memory == Memory::pinned ? "cudaFreeHost" : "cudaFree",
                                crash.site.place));
}

std::optional<Cause> scalar_on_gpu(const Crash& crash) {
  if (!crash.library || !crash.where || !crash.where->in_block() || !is_on_gpu(crash.where->block))
    return std::nullopt;
  const LibraryCall& call = *crash.library;
  constexpr std::uint64_t kLargestScalar = 16;
  for (const LibraryArgument& each : call.arguments) {
    if (!is_scalar(each) || crash.where->address - each.value >= kLargestScalar) continue;
    const bool has_mode = call.library == "cuBLAS" || call.library == "cuSPARSE";
    return about_block(
        crash.where->block,
        fmt::format("{} crashed with {}: {} is in GPU memory, but {}", call.name, signal_name(crash),
                    each.name, has_mode ? "the pointer mode is set to the host" : "must be in the host's"),
        fmt::format("Keep {} in host memory at {}{}.", each.name, crash.site.place,
                    has_mode ? ", or set the pointer mode to the device first" : ""));
  }
  return std::nullopt;
}

std::optional<Cause> cuda_memory(const Crash& crash) {
  if (!crash.where || !crash.where->in_block()) return std::nullopt;
  const Placement& where = *crash.where;
  const Block& block = where.block;
  const std::string& here = crash.site.place;
  if (is_on_gpu(block) && block.pool && crash.call.empty()) {
    return about_block(block, touched(crash, "GPU memory, " + describe(where)),
                       fmt::format("The code at {} runs on the host, so give it a copy there{}.", here,
                                   block.tensor ? ", as .cpu() makes" : ""));
  }
  if (is_on_gpu(block)) {
    return about_block(
        block, touched(crash, "GPU memory, " + describe(where)),
        !crash.call.empty()
            ? fmt::format(
                  "Check the order of the arguments and the direction of the call at {}: it got a GPU "
                  "pointer where it needs one of the host's.",
                  here)
            : fmt::format("Copy the data between GPU and host with cudaMemcpy and use the "
                          "host's copy at {}, or allocate it with cudaMallocManaged.",
                          here));
  }
  if (block.freed) {
    return about_block(block, touched(crash, describe(where)),
                       fmt::format("Move the {} at {} to after the last use at {}.",
                                   block.ended_with_context ? "reset" : "free", block.freed.place, here));
  }
  if (where.kind == Kind::past_end) {
    return about_block(block, touched(crash, describe(where)),
                       fmt::format("Keep the access at {} within {}.", here, counted(block.bytes, "byte")));
  }
  if (block.memory != Memory::managed) return std::nullopt;
  return about_block(block, touched(crash, describe(where) + ", probably while the GPU had it"),
                     fmt::format("Call cudaDeviceSynchronize before {}.", here));
}

std::optional<Cause> stack_overflow(const Crash& crash) {
  if (!crash.overflowed) return std::nullopt;
  return Cause{.summary = headline(crash) + ": a thread of the host ran out of stack",
               .fix = fmt::format("End the recursion at {}, or move large local arrays to the heap.",
                                  crash.site.place)};
}

// An assertion's text is the program's own, and on its stderr already.
bool failed_assertion(const Crash& crash) {
  // Nothing else makes a message so long, and it may be cut off within the function's signature.
  constexpr std::size_t kLongestComplaint = 1024;
  return contains(crash.message, "Assertion `") || crash.message.size() > kLongestComplaint;
}

std::optional<Cause> damaged_memory(const Crash& crash) {
  if (crash.message.empty() || failed_assertion(crash)) return std::nullopt;
  return Cause{
      .summary = fmt::format("{}: the C library found host memory misused", headline(crash)),
      .fix =
          "Build with -fsanitize=address, and run with ASAN_OPTIONS=protect_shadow_gap=0, to find the "
          "overrun or the wrong free; memory from cudaMallocHost needs cudaFreeHost.",
      .rows = {{"libc says", crash.message}}};
}

Cause without_cause(const Crash& crash) {
  const std::string& here = crash.site.place;
  const std::string debug =
      fmt::format("Run `gdb -ex run --args PROGRAM` and look at the values at {}.", here);
  if (crash.source == Crash::Source::sent)
    return {.summary = fmt::format("the program was sent {}", signal_name(crash)),
            .fix = "Find out what sent it."};
  if (crash.signal == SIGABRT) {
    const std::string_view why = failed_assertion(crash) ? ": an assertion failed"
                                 : crash.terminated ? ": the C++ runtime gave up, as on an exception that "
                                                      "nothing catches"
                                                    : "";
    return {.summary = fmt::format("{} aborted{}", crash.call.empty() ? "the program" : crash.call, why),
            .fix = fmt::format("Read what the program printed last, and the code at {}.", here)};
  }
  if (crash.source == Crash::Source::raised)
    return {.summary = fmt::format("the program sent itself {}", signal_name(crash)), .fix = debug};
  if (!crash.where) return {.summary = headline(crash), .fix = debug};
  const std::uint64_t address = crash.where->address;
  if (address < kNearNull) {
    return {.summary = touched(
                crash, address == 0 ? "a null pointer"
                                    : fmt::format("address {:#x}, probably through a null pointer", address)),
            .fix = fmt::format(
                "Check that the pointers at {} are set, and that what allocates them succeeded.", here)};
  }
  return {
      .summary = touched(crash, fmt::format("address {:#x}, which is {}", address, describe(*crash.where))),
      .fix = debug};
}

std::optional<Cause> find_cause(const Crash& crash) {
  for (const auto explainer :
       {given_to_free, stack_overflow, scalar_on_gpu, cuda_memory, dead_handle, damaged_memory}) {
    if (std::optional<Cause> cause = explainer(crash)) return cause;
  }
  return std::nullopt;
}

// A program that aborts on an error has no second fault, and one that is told to abort has none at all.
Cause follow_earlier(const Crash& crash) {
  Cause cause = without_cause(crash);
  const bool gave_up = crash.signal == SIGABRT && crash.earlier == Crash::Earlier::unanswered;
  if (gave_up || crash.source == Crash::Source::sent) cause.severity = Severity::note;
  cause.rows.push_back({"cause", "the crash itself shows none", true});
  if (crash.earlier == Crash::Earlier::none || crash.source == Crash::Source::sent) return cause;
  cause.rows.push_back({"earlier", "an error came shortly before, and may be the cause"});
  cause.fix = "Fix the error before this one first.";
  return cause;
}

}  // namespace

Finding host_crash(const Crash& crash) {
  const std::optional<Cause> found = find_cause(crash);
  const Cause cause = found ? *found : follow_earlier(crash);
  Finding finding{.id = FindingId::host_crash,
                  .severity = cause.severity,
                  .summary = cause.summary,
                  .fix = cause.fix,
                  .details = cause.rows,
                  .stack = crash.site.stack,
                  .stack_label = "crashed at",
                  .related = cause.related};
  if (crash.library) finding.details.push_back({"call", with_arguments(*crash.library)});
  if (crash.where) finding.access = {fmt::format("{:#x}", crash.where->address), crash.access};
  if (crash.source == Crash::Source::fault && !crash.in_library.empty())
    finding.details.push_back({"inside", crash.in_library});
  return finding;
}

}  // namespace cudatrace::explain
