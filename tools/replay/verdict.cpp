#include "replay/verdict.h"

#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "driver/errors.h"
#include "image/cubin_code.h"
#include "replay/address_plan.h"
#include "replay/fit.h"

namespace cudatrace::replay {
namespace {

using End = Outcome::End;

constexpr std::size_t kMostSanitizerErrors = 3;

bool compares_assertions(const snapshot::Fault& fault, const Outcome& outcome) {
  return !fault.assertions.empty() && !outcome.assertions.empty();
}

snapshot::SourceLine line_of(const Assertion& assertion) { return {assertion.file, assertion.line}; }

bool faulted_in_page_of(std::uint64_t address, const Outcome& outcome) {
  return std::ranges::any_of(outcome.addresses, [&](std::uint64_t each) {
    return each / explain::kPageBytes == address / explain::kPageBytes;
  });
}

std::string comparison_of(const snapshot::Fault& fault, const Outcome& outcome) {
  const Match match = match_of(fault, outcome);
  if (compares_assertions(fault, outcome)) {
    const auto& [file, line] = fault.assertions.front();
    return match == Match::same_place ? ", the same one as before"
                                      : fmt::format(", but not the one at {}:{}", file, line);
  }
  switch (match) {
    case Match::same_place:
      return ", in the same page as before";
    case Match::other_place:
      return ", but at another address than before";
    default:
      return "";
  }
}

std::vector<std::string> lines_of(const Crash& crash) {
  std::vector<std::string> lines;
  for (const explain::CodePlace& place : crash.places) {
    if (place.frames.empty())
      lines.push_back(fmt::format("{}+{:#x}", stack::short_name(place.function), place.offset.value_or(0)));
    for (const Frame& frame : place.frames)
      lines.push_back(fmt::format("{}:{} in {}", frame.file, frame.line, stack::short_name(frame.function)));
  }
  return lines;
}

std::string describe(const Warp& warp, const Dimensions& size) {
  const std::uint64_t number =
      ((std::uint64_t{warp.thread[2]} * size[1] + warp.thread[1]) * size[0] + warp.thread[0]) / kWarpThreads;
  const auto thread_at = [&](std::uint64_t index) {
    return replay::describe(Dimensions{unsigned(index % size[0]), unsigned(index / size[0] % size[1]),
                                       unsigned(index / size[0] / size[1])});
  };
  const std::uint64_t first = number * kWarpThreads;
  const std::uint64_t last = std::min(first + kWarpThreads, volume(size)) - 1;
  return fmt::format("block {}, warp {}, which is {}", replay::describe(warp.block), number,
                     last <= first ? "thread " + thread_at(first)
                                   : fmt::format("threads {} to {}", thread_at(first), thread_at(last)));
}

void add_once(std::vector<std::string>& texts, const std::string& text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(text);
}

void add_memory_differences(const snapshot::Snapshot& snapshot, std::vector<std::string>& found) {
  const auto address = snapshot.fault.address;
  if (covers_fault(plan_addresses(snapshot), snapshot))
    found.emplace_back(
        "the address that faulted shares a 2 MiB page with saved memory, so it is mapped here");
  const auto is_open_there = [&](const snapshot::Mapping& each) {
    return address && *address - each.address < each.bytes && !each.read_only;
  };
  if (snapshot.fault.error == CUDA_ERROR_ILLEGAL_ADDRESS &&
      std::ranges::any_of(snapshot.mappings, is_open_there))
    found.emplace_back("the address that faulted had been mapped by the time of the snapshot");
}

void add_code_differences(const snapshot::Launch& launch, const snapshot::Module& module, const Here& here,
                          std::vector<std::string>& found) {
  const std::string name = kernel_name(launch);
  if (choose_code(module, host_of(here.gpu, here.driver)).code == &module.portable && !module.cubin.empty())
    add_once(found, name + " ran as other machine code, since the code that faulted does not fit this GPU");
  const auto cubin = image::CubinCode::parse(module.cubin);
  const auto kernel = cubin ? cubin->find_function(launch.kernel) : std::nullopt;
  if (!kernel) return;
  if (cubin->calls(*kernel, "malloc") == true)
    add_once(found, name + " calls malloc, and the GPU's heap starts empty in a replay");
  // Without -rdc or -G, a pointer to a function is an offset in the kernel, and stays right.
  if (!cubin->reach_of(*kernel).whole && !cubin->device_functions().empty())
    add_once(found, name + " may call through pointers, and functions have new addresses in a replay");
}

}  // namespace

Match match_of(const snapshot::Fault& fault, const Outcome& outcome) {
  if (outcome.end == End::not_run || outcome.end == End::addresses_taken) return Match::not_run;
  if (outcome.end != End::faulted) return Match::no_fault;
  if (outcome.error != fault.error) return Match::other_error;
  if (compares_assertions(fault, outcome)) {
    const bool is_known = std::ranges::count(fault.assertions, line_of(outcome.assertions.front())) != 0;
    return is_known ? Match::same_place : Match::other_place;
  }
  if (!fault.address || outcome.addresses.empty()) return Match::same_error;
  return faulted_in_page_of(*fault.address, outcome) ? Match::same_place : Match::other_place;
}

bool faulted_apart(const Outcome& first, const Outcome& second) {
  if (!first.assertions.empty() && !second.assertions.empty())
    return line_of(first.assertions.front()) != line_of(second.assertions.front());
  const auto is_shared = [&](std::uint64_t each) { return faulted_in_page_of(each, second); };
  return !first.addresses.empty() && !second.addresses.empty() &&
         std::ranges::none_of(first.addresses, is_shared);
}

std::string describe(const Outcome& outcome, int seconds) {
  switch (outcome.end) {
    case End::clean:
      return "ran without a fault";
    case End::faulted:
      return describe_error(outcome.error);
    case End::timed_out:
      return fmt::format("was stopped after {} s", seconds);
    default:
      return "could not be run: " + outcome.problem;
  }
}

Rows headline(const snapshot::Snapshot& snapshot, const std::vector<Outcome>& outcomes, std::size_t closest) {
  const Outcome& outcome = outcomes[closest];
  const Match match = match_of(snapshot.fault, outcome);
  const std::string name = kernel_name(snapshot.launches[closest]);
  if (match <= Match::no_fault) return {{"", "The fault did not recur."}};
  const std::string deed = fmt::format("{} {}", name, describe_error(outcome.error));
  Rows rows{{"", match == Match::other_error
                     ? fmt::format("Error {} did not recur, but a different one came: {}.",
                                   snapshot.fault.error, deed)
                     : fmt::format("The {} recurred: {}{}.", match == Match::other_place ? "error" : "fault",
                                   deed, comparison_of(snapshot.fault, outcome))}};
  if (outcomes.size() == 1) return rows;
  const auto alike = std::ranges::count_if(
      outcomes, [&](const Outcome& each) { return match_of(snapshot.fault, each) == match; });
  rows.push_back({"launch", describe(snapshot.launches[closest])});
  if (alike > 1) {
    rows.push_back(
        {" ", fmt::format("{} of the {} suspects fault like this, each by itself; this is the first", alike,
                          outcomes.size())});
  }
  return rows;
}

Rows rows_of(const Outcome& outcome) {
  Rows rows;
  if (!outcome.access.empty()) rows.push_back({"access", outcome.access});
  for (const Assertion& each : outcome.assertions) {
    rows.push_back({"assertion", fmt::format("{}, at {}:{}, in thread {} of block {}", each.text, each.file,
                                             each.line, describe(each.thread), describe(each.block))});
  }
  return rows;
}

Rows rows_of(const Crash& crash, const snapshot::Launch& launch) {
  Rows rows;
  if (crash.elsewhere)
    rows.push_back(
        {"but note", "what follows is from a second run, which faulted in another place than the first"});
  add_rows(rows, crash.exact ? "in" : "stopped in", lines_of(crash));
  if (crash.places.empty()) {
    rows.push_back({"in", "unknown: the core dump names no instruction of this kernel"});
  } else if (crash.places.front().frames.empty()) {
    rows.push_back({" ", "this code has no source lines; to get them, compile it with -lineinfo"});
  }
  if (!crash.warp) {
    rows.push_back({"where", "unknown: the warp had ended before the GPU stopped"});
    return rows;
  }
  rows.push_back({"where", describe(*crash.warp, launch.shape.block)});
  if (crash.warps > 1)
    rows.push_back({" ", counted(crash.warps - 1, "more warp") + " had faulted when the GPU stopped"});
  return rows;
}

Rows rows_of(const SanitizerReport& report) {
  Rows rows;
  std::size_t shown = 0;
  for (std::size_t i = 0; i < std::min(report.errors.size(), kMostSanitizerErrors); ++i) {
    const SanitizerError& error = report.errors[i];
    rows.push_back({"sanitizer", error.access.empty() ? error.what : error.what + ". " + error.access});
    add_rows(rows, "in", error.frames);
    shown += error.count;
    if (!error.thread) continue;
    rows.push_back(
        {"where", fmt::format("thread {} of block {}", describe(*error.thread), describe(error.block))});
    if (error.count > 1) rows.back().text += fmt::format(", the first of {}", counted(error.count, "report"));
  }
  if (report.total > shown)
    rows.push_back({"sanitizer", fmt::format("counted {} in all", counted(report.total, "error"))});
  return rows;
}

std::vector<std::string> differences(const snapshot::Snapshot& snapshot, const std::vector<Outcome>& outcomes,
                                     const Here& here) {
  std::vector<std::string> found;
  for (const Outcome& outcome : outcomes) {
    for (const std::string& lack : outcome.lacks) add_once(found, lack);
  }
  if (const auto unrun =
          std::ranges::count_if(outcomes, [](const Outcome& each) { return !each.problem.empty(); }))
    found.push_back(counted(unrun, "suspect") + " could not be run");
  if (std::ranges::count(outcomes, End::timed_out, &Outcome::end) != 0)
    found.emplace_back("a kernel was stopped: it may wait for other work, or need a longer --timeout");
  add_memory_differences(snapshot, found);
  for (const snapshot::Launch& launch : snapshot.launches)
    add_code_differences(launch, snapshot.modules[launch.module], here, found);
  const snapshot::Origin& origin = snapshot.origin;
  if (here.gpu.name != origin.gpu)
    found.push_back(fmt::format("it faulted on another GPU: {}, not {}", origin.gpu, here.gpu.name));
  if (here.driver != origin.driver && origin.driver > 0) {
    found.push_back(fmt::format("it faulted under a driver for CUDA {}, not {}",
                                format_cuda_version(origin.driver), format_cuda_version(here.driver)));
  }
  for (const snapshot::Omission& omission : snapshot.omissions)
    found.push_back("the snapshot left out " + describe(omission));
  return found;
}

std::vector<std::string> usual_reasons(const snapshot::Snapshot& snapshot) {
  const driver::Fault* fault = driver::find_fault(snapshot.fault.error);
  if (fault != nullptr && fault->blame == driver::Blame::machine)
    return {fmt::format("error {} comes from the machine rather than from a kernel", fault->code)};
  return {"memory is saved as the fault left it, so the kernel may have changed its own input by then",
          "the fault may depend on timing, or on other work that ran beside the launch: a race"};
}

}  // namespace cudatrace::replay
