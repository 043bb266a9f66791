// cudatrace replay: runs the launches of a snapshot again, and says which one faults, and where.
#include <algorithm>
#include <memory>
#include <span>

#include <fmt/core.h>

#include "base/text.h"
#include "command.h"
#include "image/elf.h"
#include "replay/choice.h"
#include "replay/runner.h"
#include "replay/status.h"
#include "report/render.h"
#include "snapshot/reader.h"

namespace cudatrace::replay {
namespace {

constexpr int kLongestTimeout = 86'400;
constexpr std::size_t kMostOthers = 12;

struct Request {
  std::string folder;
  bool sanitize = false;
  int seconds = 60;
};

// Reads all of it, so that a damaged one never reaches the GPU.
snapshot::Snapshot read_whole(const Choice& choice, bool sanitize) {
  const std::string& folder = choice.folder;
  try {
    snapshot::Snapshot snapshot = snapshot::read(folder);
    if (const std::uint64_t bytes = snapshot::saved_bytes(snapshot); bytes > 1 << 30)
      fmt::print(stderr, "cudatrace: checking {} of saved memory\n", format_bytes(bytes));
    snapshot::read_memory(folder, snapshot, [](std::uint64_t, std::span<char>) {});
    return snapshot;
  } catch (const snapshot::Refusal& refusal) {
    std::string text = fmt::format("the snapshot {} {}", folder, refusal.what());
    if (!choice.others.empty())
      text += ". For the one before it, run: " + replay_command(choice.others.front().folder, sanitize);
    throw tools::BadInput(report::printable(text));
  }
}

Rows introduction(const Choice& choice, const snapshot::Snapshot& snapshot, bool sanitize) {
  const snapshot::Origin& origin = snapshot.origin;
  Rows rows{
      {"", fmt::format("Snapshot {}", choice.folder)},
      {"from", fmt::format("{}, on {} (sm_{})", describe(origin), origin.gpu, origin.capability)},
      {"fault", snapshot.fault.summary.empty() ? "a kernel " + describe_error(snapshot.fault.error)
                                               : snapshot.fault.summary},
      {"holds", fmt::format("{} and {} of memory", counted(snapshot.launches.size(), "launch", "launches"),
                            format_bytes(snapshot::saved_bytes(snapshot)))}};
  std::vector<std::string> texts;
  for (const snapshot::Omission& omission : snapshot.omissions) texts.push_back(describe(omission));
  add_rows(rows, "left out", texts);
  if (choice.others.empty()) return rows;
  rows.push_back({"others", fmt::format("this is the newest of {} snapshots", choice.others.size() + 1)});
  const std::size_t shown = std::min(choice.others.size(), kMostOthers);
  // A stranger's text stays off the line that gets pasted: interactive zsh knows no comments.
  for (const auto& [folder, about] : std::span(choice.others).first(shown)) {
    rows.push_back({" ", about + ":"});
    rows.push_back({" ", "  " + replay_command(folder, sanitize)});
  }
  if (shown < choice.others.size())
    rows.push_back({" ", fmt::format("and {} more", format_count(choice.others.size() - shown))});
  return rows;
}

class Replay {
 public:
  Replay(const Request& request, const std::string& folder, const snapshot::Snapshot& snapshot)
      : request_(request),
        folder_(folder),
        snapshot_(snapshot),
        sanitizer_(request.sanitize ? find_sanitizer() : ""),
        runner_(folder, snapshot, request.seconds) {}

  int run() {
    try_each();
    const auto match = [&](const Outcome& each) { return match_of(snapshot_.fault, each); };
    const std::size_t closest = std::ranges::max_element(outcomes_, {}, match) - outcomes_.begin();
    const Match best = match(outcomes_[closest]);
    if (best == Match::not_run) throw CannotReplay("no launch of the snapshot could be run here");
    print({{}});
    print(headline(snapshot_, outcomes_, closest));
    if (best == Match::no_fault) {
      sanitize_each();
    } else {
      locate(closest);
    }
    explain(best);
    return recurred(best) ? kRecurred : kDidNotRecur;
  }

 private:
  void try_each() {
    const tools::Gpu& gpu = runner_.here().gpu;
    print({{}, {"", fmt::format("Replaying on GPU {} ({})", gpu.ordinal, gpu.name)}});
    for (const snapshot::Launch& launch : snapshot_.launches) {
      const Outcome& outcome = outcomes_.emplace_back(runner_.run_plainly(outcomes_.size()));
      print({{"launch", fmt::format("{}: {}", describe(launch), describe(outcome, request_.seconds))}});
    }
  }

  bool has_lines(const snapshot::Launch& launch) const {
    const auto cubin = image::Elf::parse(snapshot_.modules[launch.module].cubin);
    return cubin && !cubin->section(".debug_line").empty();
  }

  void locate(std::size_t launch) {
    const Outcome& outcome = outcomes_[launch];
    print(rows_of(outcome));
    if (request_.sanitize && sanitize(launch)) return;
    // An assertion has told its place, and a dump can take seconds. All that it may add is the calls.
    if (!outcome.assertions.empty() && !has_lines(snapshot_.launches[launch])) return;
    const auto look = runner_.run_for_dump(launch, outcome);
    print(look.result ? rows_of(*look.result, snapshot_.launches[launch])
                      : Rows{{"in", "unknown: " + look.lack}});
    if (!request_.sanitize && outcome.assertions.empty())
      print({{"next", "for the thread, run: " + replay_command(folder_, true)}});
  }

  // Returns whether the sanitizer found anything.
  bool sanitize(std::size_t launch) {
    const auto [report, lack, differences] = runner_.run_sanitized(launch, sanitizer_);
    print(report ? rows_of(*report) : Rows{{"sanitizer", lack}});
    for (const std::string& each : differences) {
      if (std::ranges::count(outcomes_[launch].lacks, each) == 0)
        print({{"but note", "under the sanitizer, " + each}});
    }
    return report.has_value();
  }

  // It sees bad accesses that the GPU lets pass.
  void sanitize_each() {
    for (std::size_t launch = 0; request_.sanitize && launch < outcomes_.size(); ++launch) {
      if (outcomes_[launch].end != Outcome::End::clean) continue;
      if (outcomes_.size() > 1) print({{"launch", describe(snapshot_.launches[launch])}});
      sanitize(launch);
    }
  }

  void explain(Match best) const {
    if (best >= Match::same_place) return;
    std::vector<std::string> reasons = differences(snapshot_, outcomes_, runner_.here());
    if (best == Match::other_place)
      reasons.insert(reasons.begin(), "where many threads go astray, it varies which one the GPU reports");
    if (!recurred(best)) {
      const std::vector<std::string> usual = usual_reasons(snapshot_);
      reasons.insert(reasons.end(), usual.begin(), usual.end());
    }
    Rows rows;
    add_rows(rows, best == Match::same_error ? "but note" : "why, perhaps", reasons);
    print(rows);
  }

  const Request& request_;
  const std::string& folder_;
  const snapshot::Snapshot& snapshot_;
  std::string sanitizer_;
  Runner runner_;
  std::vector<Outcome> outcomes_;
};

int run(const Request& request) {
  if (request.seconds < 1 || request.seconds > kLongestTimeout)
    throw tools::BadInput(fmt::format("--timeout takes 1 to {} seconds", format_count(kLongestTimeout)));
  const Choice choice = choose_snapshot(request.folder);
  const snapshot::Snapshot snapshot = read_whole(choice, request.sanitize);
  print(introduction(choice, snapshot, request.sanitize));
  clean_environment();
  try {
    return Replay(request, choice.folder, snapshot).run();
  } catch (const CannotReplay& obstacle) {
    fmt::print(stderr, "cudatrace: {}\n", report::printable(obstacle.what()));
    return kCannotReplay;
  }
}

tools::Command::Run declare(tools::Arguments& arguments) {
  auto request = std::make_shared<Request>();
  arguments.option(
      "folder", request->folder,
      "A snapshot, or the folder that holds it. Its GPU code is run, so it must be one you trust", true);
  arguments.flag("--sanitize", request->sanitize, "Run it under compute-sanitizer, which adds the thread");
  arguments.option("--timeout", request->seconds, "The seconds that a kernel may run (default: 60)");
  return [request] { return run(*request); };
}

const tools::Command kReplay("replay", "Run the launch in a snapshot again, and show where it faults",
                             declare);

}  // namespace
}  // namespace cudatrace::replay
