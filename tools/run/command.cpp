// cudatrace run: traces a command and all its children into one folder, and writes the report.
#include <cstdlib>
#include <list>
#include <memory>

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/options.h"
#include "base/text.h"
#include "command.h"
#include "pattern.h"
#include "report/files.h"
#include "report/loss_counter.h"
#include "report/process.h"
#include "report/render.h"
#include "report/snapshot_folder.h"
#include "report/suppressions.h"
#include "run/child.h"
#include "run/closing.h"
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

// The parser takes whatever follows a flag as its value.
void require_value(std::string_view flag, const std::string& value) {
  if (value.starts_with("--"))
    throw BadInput(fmt::format("--{} needs a value before {}", flag, report::printable(value)));
}

void check_snapshot_folder(const std::string& pattern) {
  // A launcher may set the variable only for its ranks, which then check for themselves.
  if (contains(pattern, "%q{")) return;
  if (const std::string problem = report::snapshot_folder_problem(pattern); !problem.empty())
    throw BadInput(report::printable(problem));
}

void apply_settings(const Request& request) {
  Options parsed;
  for (const Setting& setting : request.settings) {
    if (setting.values.size() > 1 && !setting.option.takes.ends_with("commas between"))
      throw BadInput(fmt::format("--{} is given more than once", setting.option.name));
    std::string value(trim(setting.switched == "true" ? "1" : setting.switched + join(setting.values, ",")));
    if (value.empty()) continue;
    require_value(setting.option.name, value);
    if (!setting.option.parse(value, parsed)) {
      throw BadInput(fmt::format("--{} takes {}, not '{}'", setting.option.name,
                                 setting.option.takes.empty() ? "1 or 0" : setting.option.takes,
                                 report::printable(value)));
    }
    // The command's children may start in other folders.
    const bool is_pattern =
        (!parsed.log.empty() && setting.option.name == "log") || setting.option.name == "snapshot";
    if (is_pattern && !value.starts_with('/')) value.insert(0, as_pattern(report::from_start_directory("")));
    if (setting.option.name == "suppress-file") value = report::from_start_directory(value);
    setenv(setting.option.variable().c_str(), value.c_str(), 1);
  }
  check_snapshot_folder(parsed.snapshot);
  constexpr std::string_view kIgnoring = "ignoring ";
  const report::Suppressions suppressions(parsed);
  if (!suppressions.problems().empty()) {
    throw BadInput("cannot use " +
                   report::printable(suppressions.problems().front().substr(kIgnoring.size())));
  }
}

void direct_logs_to(const std::string& stem) {
  setenv("CUDATRACE_JSON", (as_pattern(stem) + "%h-%p.jsonl").c_str(), 1);
  setenv("CUDATRACE_FLIGHT_RECORDER", "1", 0);
}

report::RunRecord run_record(const Request& request, const report::ProcessRecord& self, int status) {
  report::RunRecord run{request.command, self.host, self.user, self.home};
  run.sudo_user = self.sudo_user;
  if (WIFSIGNALED(status)) {
    run.signal = WTERMSIG(status);
  } else {
    run.exit_code = WEXITSTATUS(status);
  }
  return run;
}

int run(const Request& request) {
  report::at_load();  // before a file of ours can become descriptor 2
  if (request.error_exitcode < 0 || request.error_exitcode > 255)
    throw BadInput("--error-exitcode takes 1 to 255");
  require_value("out", request.out);
  apply_settings(request);
  add_preload(library_path());
  const report::ProcessRecord self = report::describe_process();
  const std::string folder = make_folder(request.out, self.rank);
  const std::string own_log =
      fmt::format("{}/run-{}{}-{}.jsonl", folder, rank_prefix(self.rank), self.host, getpid());
  const std::string stem = fmt::format("{}/log-{}", folder, rank_prefix(self.rank));
  start_own_log(own_log);
  direct_logs_to(stem);
  const auto losses = report::LossCounter::create();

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
  const bool is_clear = close_run({.folder = folder,
                                   .own_log = own_log,
                                   .stem = stem,
                                   .rank = self.rank,
                                   .run = run_record(request, self, child.status),
                                   .lost = losses.read(),
                                   .redact = !request.no_redact});
  return request.error_exitcode != 0 && !is_clear ? request.error_exitcode : end_like(child.status);
}

Command::Run declare(Arguments& arguments) {
  auto request = std::make_shared<Request>();
  arguments.option("-o,--out", request->out,
                   "The folder for the logs and the report (default: a new one, here)");
  arguments.option("--error-exitcode", request->error_exitcode,
                   "Exit with this status if an error was found, or records were lost");
  arguments.flag("--no-redact", request->no_redact, "Mask nothing in the report");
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
