#include "run/closing.h"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "document/document.h"
#include "document/headline.h"
#include "log/result_file.h"
#include "log/work_places.h"
#include "report/files.h"
#include "report/render.h"
#include "run/folder.h"

namespace cudatrace::tools {
namespace {

std::string own_lines(const EndedRun& ended) {
  const report::Stamp stamp{getpid(), fmt::format("run-{}-{}", ended.run.host, getpid())};
  std::optional<report::LostRecord> lost = ended.lost;
  if (!std::filesystem::exists(ended.own_log)) {
    lost = {lost ? lost->count : 1, "the logs were removed during the run"};
    std::filesystem::create_directories(ended.folder);
  }
  return report::to_json_line(stamp, ended.run) + (lost ? report::to_json_line(stamp, *lost) : "");
}

// Other ranks' runs share the folder, and answer for their own errors.
std::vector<std::string> own_logs(const EndedRun& ended) {
  std::vector<std::string> logs = logs_in(ended.folder, ended.stem);
  logs.push_back(ended.own_log);
  return logs;
}

void warn_of_running_processes(const Job& job, const EndedRun& ended) {
  const auto running = std::ranges::count_if(job.processes, [&](const Process& each) {
    return !each.summary && each.facts.host == ended.run.host && kill(each.pid, 0) == 0;
  });
  if (running == 0) return;
  say(fmt::format("{} outlived the command; for what happens from now on, run `cudatrace report {}` later",
                  counted(running, "traced process", "traced processes"), ended.folder));
}

void sum_up(const Job& job, const Verdict& verdict) {
  if (job.processes.empty()) {
    if (!job.is_whole()) return;
    return say(
        "no traced process used CUDA. If the command does, it either went on in the background, or dropped "
        "LD_PRELOAD on the way as sudo, docker, ssh and env -i do: put `cudatrace run` after that step");
  }
  say(fmt::format("{} and {} in {}{}{}", counted(verdict.count(Severity::error), "error"),
                  counted(verdict.count(Severity::warning), "warning"),
                  counted(job.processes.size(), "process", "processes"),
                  verdict.handled.empty() ? ""
                                          : fmt::format(", and {} that the program handled",
                                                        counted(verdict.handled.size(), "failure")),
                  job.is_whole() ? "" : ", as far as the logs go"));
  if (!describe_failure(job).empty())
    say("verdict: " +
        headline(job, verdict, rank_states(job), [](std::string_view text) { return std::string(text); }));
}

void write_out(const Job& job, const EndedRun& ended) {
  const std::string path = report_path(ended.folder);
  ResultFile result(path, ended.redact);
  result.write(write_report(job, ended.redact));
  result.finish();
  say(ended.redact ? "only the report is masked and fit to share; the logs beside it are not"
                   : "nothing is masked, because of --no-redact; `cudatrace report` makes a report that is "
                     "fit to share");
  say("the report is " + path);
}

void warn_of_losses(const Job& job) {
  if (!job.is_whole())
    say(fmt::format("the logs are incomplete, so errors may be missing: {}", describe_losses(job)));
}

}  // namespace

void say(const std::string& text) {
  report::write_to_stderr(fmt::format("cudatrace: {}\n", report::printable(text)));
}

bool close_run(const EndedRun& ended) {
  bool is_clear = false;
  try {
    if (const int error = finish_own_log(ended.own_log, own_lines(ended)); error != 0) {
      say(fmt::format("records were lost, so errors may be missing: cannot write {}: {}", ended.own_log,
                      report::error_text(error)));
      return false;
    }
    const std::vector<std::string> own = own_logs(ended);
    Job job = read_job(own);
    is_clear = job.is_whole() && !judge(job).has_error();
    // Each rank would read all the logs, so that is left to the last one out.
    if (ended.rank && has_unfinished_run(ended.folder)) {
      warn_of_losses(job);
      if (ended.rank == 0) {
        say(
            fmt::format("the last rank to end writes {0}/report.md, the one file that is fit to share. If it "
                        "is killed, run `cudatrace report {0}`",
                        ended.folder));
      }
      return is_clear;
    }
    if (const auto all = logs_in(ended.folder); all.size() > own.size()) job = read_job(all);
    warn_of_losses(job);
    resolve_work_places(job, {});
    sum_up(job, judge(job));
    write_out(job, ended);
    warn_of_running_processes(job, ended);
  } catch (const std::exception& error) {
    say(fmt::format("no report from the logs in {}: {}", ended.folder, error.what()));
  }
  return is_clear;
}

}  // namespace cudatrace::tools
