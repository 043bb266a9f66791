// cudatrace run: traces a command and all its children into one folder, and writes the report.
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <list>
#include <memory>

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/options.h"
#include "base/text.h"
#include "command.h"
#include "document/causes.h"
#include "document/document.h"
#include "log/job.h"
#include "log/result_file.h"
#include "log/work_places.h"
#include "report/files.h"
#include "report/process.h"
#include "report/render.h"
#include "report/suppressions.h"
#include "run/child.h"
#include "run/folder.h"
#include "run/preload.h"

namespace cudatrace::tools {
namespace {

// A flag that stands for a row of the option table.
struct Setting {
  const Option& option;
  std::string switched;
  std::vector<std::string> values;
};

struct Request {
  std::string out;
  int error_exitcode = 0;
  bool no_redact = false;
  std::list<Setting> settings;
  std::vector<std::string> command;
};

// On stderr, because stdout is the command's. A closed stderr must not change our exit status.
void say(const std::string& text) {
  report::write_to_stderr(fmt::format("cudatrace: {}\n", report::printable(text)));
}

void apply_settings(const Request& request) {
  Options parsed;
  for (const Setting& setting : request.settings) {
    if (setting.values.size() > 1 && !setting.option.takes.ends_with("commas between"))
      throw BadInput(fmt::format("--{} is given more than once", setting.option.name));
    std::string value(trim(setting.switched == "true" ? "1" : setting.switched + join(setting.values, ",")));
    if (value.empty()) continue;
    if (!setting.option.parse(value, parsed)) {
      throw BadInput(fmt::format("--{} takes {}, not '{}'", setting.option.name,
                                 setting.option.takes.empty() ? "1 or 0" : setting.option.takes,
                                 report::printable(value)));
    }
    // The command's children may start in other folders.
    if (!parsed.log.empty() && setting.option.name == "log") value = report::from_start_directory(value);
    if (setting.option.name == "suppress-file") value = report::from_start_directory(value);
    setenv(setting.option.variable().c_str(), value.c_str(), 1);
  }
  constexpr std::string_view kIgnoring = "ignoring ";
  const report::Suppressions suppressions(parsed);
  if (!suppressions.problems().empty()) {
    throw BadInput("cannot use " +
                   report::printable(suppressions.problems().front().substr(kIgnoring.size())));
  }
}

void direct_logs_to(const std::string& stem) {
  std::string pattern;
  for (const char each : stem) pattern.append(each == '%' ? 2 : 1, each);
  setenv("CUDATRACE_JSON", (pattern + "%h-%p.jsonl").c_str(), 1);
  setenv("CUDATRACE_FLIGHT_RECORDER", "1", 0);
}

void append(const std::string& path, std::string_view text) {
  if (const int error = report::append_to_file(path, text).error; error != 0) {
    throw BadInput(fmt::format("cannot write {}: {}", path, report::error_text(error)));
  }
}

std::string run_record(const Request& request, const report::ProcessRecord& self, int status) {
  report::RunRecord run{request.command, self.host, self.user, self.home};
  run.sudo_user = self.sudo_user;
  if (WIFSIGNALED(status)) {
    run.signal = WTERMSIG(status);
  } else {
    run.exit_code = WEXITSTATUS(status);
  }
  return report::to_json_line({getpid(), fmt::format("run-{}-{}", self.host, getpid())}, run);
}

std::size_t count_errors(const std::vector<Group>& groups) {
  return std::ranges::count(groups, Severity::error,
                            [](const Group& group) { return group.finding().severity; });
}

// Other ranks' runs share the folder, and answer for their own errors.
bool found_error(const std::string& folder, const std::string& stem) {
  std::vector<std::string> logs = log_files({folder});
  std::erase_if(logs, [&](const std::string& log) { return !log.starts_with(stem); });
  return !logs.empty() && count_errors(group_findings(read_job(logs))) > 0;
}

void warn_of_running_processes(const Job& job, const std::string& host, const std::string& folder) {
  const auto running = std::ranges::count_if(job.processes, [&](const Process& each) {
    return !each.summary && each.facts.host == host && kill(each.pid, 0) == 0;
  });
  if (running == 0) return;
  say(fmt::format("{} outlived the command; for what happens from now on, run `cudatrace report {}` later",
                  counted(running, "traced process", "traced processes"), folder));
}

void conclude(const Request& request, const std::string& folder, const report::ProcessRecord& self) {
  // Each rank would read all the logs, so that is left to the last one out.
  if (self.rank && has_unfinished_run(folder)) {
    if (self.rank == 0)
      say(fmt::format(
          "the last rank to end writes {0}/report.md. If it is killed, run `cudatrace report {0}`", folder));
    return;
  }
  Job job = read_job({folder});
  resolve_work_places(job, {});
  const std::vector<Group> groups = group_findings(job);
  const std::size_t errors = count_errors(groups);
  if (job.processes.empty()) {
    say("no traced process used CUDA. If the command does, it either went on in the background, or dropped "
        "LD_PRELOAD on the way as sudo, docker, ssh and env -i do: put `cudatrace run` after that step");
  } else {
    say(fmt::format("{} and {} in {}", counted(errors, "error"), counted(groups.size() - errors, "warning"),
                    counted(job.processes.size(), "process", "processes")));
  }
  ResultFile result(folder + "/report.md", {});
  result.write(write_report(job, !request.no_redact));
  result.finish();
  say(fmt::format("the report is {}/report.md", folder));
  warn_of_running_processes(job, self.host, folder);
}

int run(const Request& request) {
  if (request.error_exitcode < 0 || request.error_exitcode > 255)
    throw BadInput("--error-exitcode takes 1 to 255");
  apply_settings(request);
  add_preload(library_path());
  const report::ProcessRecord self = report::describe_process();
  const std::string folder = make_folder(request.out, self.rank);
  const std::string own_log =
      fmt::format("{}/run-{}{}-{}.jsonl", folder, rank_prefix(self.rank), self.host, getpid());
  const std::string stem = fmt::format("{}/log-{}", folder, rank_prefix(self.rank));
  append(own_log, "");
  direct_logs_to(stem);

  const std::string& program = request.command.front();
  if (const std::string obstacle = preload_obstacle(program); !obstacle.empty()) {
    say(fmt::format("{} cannot be traced, because {}; the programs that it starts may be", program,
                    obstacle));
  }
  const ChildResult child = run_child(request.command);
  if (child.exec_error != 0) {
    say(fmt::format("cannot run {}: {}", program, report::error_text(child.exec_error)));
    unlink(own_log.c_str());
    if (request.out.empty()) rmdir(folder.c_str());
    return end_like(child.status);
  }
  try {
    append(own_log, run_record(request, self, child.status));
    conclude(request, folder, self);
    if (request.error_exitcode != 0 && found_error(folder, stem)) return request.error_exitcode;
  } catch (const std::exception& error) {
    say(fmt::format("no report from the logs in {}: {}", folder, error.what()));
  }
  return end_like(child.status);
}

Command::Run declare(Arguments& arguments) {
  auto request = std::make_shared<Request>();
  arguments.option("-o,--out", request->out,
                   "The folder for the logs and the report (default: a new one, here)");
  arguments.option("--error-exitcode", request->error_exitcode,
                   "Exit with this status if an error was found");
  arguments.flag("--no-redact", request->no_redact,
                 "Keep home folders, user and host names, and secrets in the report");
  for (const Option& option : option_table()) {
    if (option.name == "json" || option.name == "flight-recorder") continue;  // direct_logs_to() sets them
    Setting& setting = request->settings.emplace_back(Setting{option});
    const std::string flag = fmt::format("--{}", option.name);
    if (option.takes.empty()) {
      arguments.flag(flag, setting.switched, std::string(option.help));
    } else {
      arguments.option(
          flag, setting.values,
          fmt::format("{}.\nTakes {}{}", option.help, option.takes,
                      option.fallback.empty() ? "" : fmt::format(" (default: {})", option.fallback)));
    }
  }
  arguments.rest("command", request->command, "The command and its arguments, after --");
  return [request] { return run(*request); };
}

const Command kRun("run", "Run a command under cudatrace and write a report", declare);

}  // namespace
}  // namespace cudatrace::tools
