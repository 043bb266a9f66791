#include "log/redact.h"

#include <map>
#include <utility>

#include "base/text.h"
#include "log/flight_record.h"
#include "mask/command_line.h"
#include "mask/sentences.h"
#include "mask/source_line.h"
#include "mask/values.h"
#include "mask/words.h"

namespace cudatrace::tools {
namespace {

using mask::Names;
using report::LoggedFrame;
using report::LoggedStack;

void for_each_stack(auto& record, auto visit) {
  visit(record.stack);
  visit(record.device_stack);
  for (auto& related : record.related) visit(related.stack);
  for (auto& suspect : record.suspects) visit(suspect.stack);
}

// A next step repeats the program's command and the snapshot's folder, up to its closing backtick. A report
// has the masked command in a place of its own.
std::string without_commands(std::string fix) {
  const auto replace = [&](std::string_view opening, std::string_view before, const std::string& word) {
    for (std::size_t at = 0; (at = fix.find(opening, at)) != std::string::npos; at += opening.size()) {
      const std::size_t end = std::min(fix.find('`', at + 1), fix.size());
      const std::size_t found = fix.find(before, at);
      if (found < end) fix.replace(found + before.size(), end - found - before.size(), word);
    }
  };
  replace("`cudatrace run ", " -- ", "COMMAND");
  replace("`cudatrace replay /", "replay ", "FOLDER");
  replace("`cudatrace replay '", "replay ", "FOLDER");
  return fix;
}

// From a process's record or a run's.
void learn_origin(const auto& record, Names& names) {
  names.learn_host(record.host);
  names.learn_user(record.user);
  names.learn_user(record.sudo_user);
  names.learn_home(record.home);
  mask::learn_secrets(record.command, names);
  if (!record.command.empty() && !contains(record.command.front(), " "))
    names.learn_file(record.command.front());
}

void learn_files(const Process& process, Names& names) {
  names.learn_file(process.facts.executable);
  names.learn_path(process.facts.directory);
  for (const Detail& variable : process.facts.variables) {
    for (const std::string& path : split(variable.text, ":")) names.learn_path(path);
  }
  if (process.driver) names.learn_file(process.driver->path);
  for (const auto& runtime : process.runtimes) names.learn_file(runtime.path);
  for (const auto& library : process.libraries) names.learn_file(library.path);
  for (const auto& module : process.modules) names.learn_file(module.path);
}

void learn_stack(const LoggedStack& stack, Names& names) {
  for (const LoggedFrame& frame : stack.frames()) {
    names.learn_file(frame.file);
    names.learn_file(frame.module);
  }
}

void learn_finding(const report::FindingRecord& record, Names& names) {
  names.learn_kernel(record.finding.kernel);
  for (const auto& suspect : record.suspects) names.learn_kernel(suspect.kernel);
  names.learn_file(record.finding.module);
  for (const Detail& row : record.finding.details) {
    if (row.label == "generated") names.learn_file(row.text.substr(0, row.text.rfind(':')));
  }
  if (record.finding.assertion) names.learn_file(record.finding.assertion->file);
  for (const Detail& row : record.finding.details) {
    if (row.label == "generated") names.learn_file(row.text.substr(0, row.text.rfind(':')));
  }
  for_each_stack(record, [&](const LoggedStack& stack) { learn_stack(stack, names); });
}

// "train.py:6" or "app+0x1a2b".
void mask_place(std::string& place, const Names& names) {
  const std::size_t end = std::min(place.find_last_of(":+"), place.size());
  place = names.path(place.substr(0, end), true) + place.substr(end);
}

// A decoded text stands in quotes. All other arguments are numbers, addresses and names of constants.
void mask_arguments(std::vector<Detail>& arguments, const Names& names) {
  for (Detail& argument : arguments) {
    if (argument.text.size() < 2 || !argument.text.starts_with('"')) continue;
    const std::string text = argument.text.substr(1, argument.text.size() - 2);
    const bool is_symbol = mask::is_listed(argument.label, "deviceFun deviceName name symbol") &&
                           mask::is_word(text, "_$.") && !mask::is_token(text);
    const bool is_bus =
        argument.label == "pciBusId" && mask::is_word(text, ":.") && !mask::has_ip_address(text);
    if (is_symbol || is_bus || names.is_kernel(text)) continue;
    const bool is_path =
        mask::is_listed(argument.label, "configFile fileName fname outputFile path pathToFile") &&
        (text.starts_with('/') || mask::has_file_ending(text));
    argument.text = '"' + (is_path ? names.path(text) : mask::kMasked) + '"';
  }
}

LoggedStack masked_stack(const LoggedStack& stack, const Names& names) {
  std::vector<LoggedFrame> frames(stack.frames().begin(), stack.frames().end());
  for (LoggedFrame& frame : frames) {
    frame.source = mask::source_line(frame, names);
    frame.file = names.path(frame.file, true);
    frame.module = names.path(frame.module, true);
  }
  return LoggedStack(std::move(frames));
}

// Ids, labels and the names of kernels, functions and calls are never touched.
class JobMasker {
 public:
  explicit JobMasker(const Names& names) : names_(names) {}

  void mask(Job& job) {
    for (Process& process : job.processes) mask(process);
    for (report::RunRecord& run : job.runs) mask_origin(run);
    for (auto& [likeness, note] : job.notes) {
      const std::size_t id = std::min(note.find(' '), note.size());
      note = note.substr(0, id) + mask::account(note.substr(id), names_);
    }
  }

 private:
  void mask_file(std::string& path) const { path = names_.path(path, true); }
  void mask_account(std::string& text) const { text = mask::account(text, names_); }

  void mask_origin(auto& record) const {
    record.command = mask::command(record.command, names_);
    record.host = names_.host(record.host);
    record.user.clear();
    record.sudo_user.clear();
    record.home.clear();
  }

  void mask(Process& process) {
    mask_origin(process.facts);
    mask_file(process.facts.executable);
    process.facts.directory = names_.path(process.facts.directory);
    for (auto& [name, text, folded] : process.facts.variables) text = mask::variable(name, text, names_);
    if (process.driver) mask_file(process.driver->path);
    for (auto& runtime : process.runtimes) mask_file(runtime.path);
    for (auto& library : process.libraries) mask_file(library.path);
    for (auto& module : process.modules) mask_file(module.path);
    for (std::string& message : process.messages) message = mask::message(message, names_);
    for (auto& each : process.attributions) each.reason = mask::message(each.reason, names_);
    for (Occurrence& each : process.findings) {
      mask(each.record);
      if (each.handled) mask_account(*each.handled);
    }
    process.routine_failures.clear();
    if (process.exception) {
      process.exception->text = mask::message(process.exception->text, names_);
      mask(process.exception->stack);
    }
    if (!process.summary) mask_work_places(process);
  }

  // The flight recorder's file is read when it is shown, and its places are then looked up in source_places.
  void mask_work_places(Process& process) const {
    auto places = std::exchange(process.source_places, {});
    for (const RecordedWork& work : unfinished_work(process)) places.emplace(work.place, work.place);
    for (auto& [logged, shown] : places) mask_place(shown, names_);
    process.source_places = std::move(places);
  }

  void mask(report::FindingRecord& record) {
    mask(record.finding);
    if (!record.thread_name.empty()) {
      record.thread_name = mask::is_generic(record.thread_name) || names_.is_file(record.thread_name)
                               ? names_.without_names(record.thread_name)
                               : mask::kMasked;
    }
    for (auto& related : record.related) mask_account(related.text);
    for (auto& suspect : record.suspects) mask_account(suspect.text);
    for_each_stack(record, [&](LoggedStack& stack) { mask(stack); });
  }

  void mask(Finding& finding) const {
    mask_account(finding.summary);
    mask_account(finding.certainty_reason);
    for (Detail& detail : finding.details) mask_account(detail.text);
    finding.fix = mask::advice(without_commands(std::move(finding.fix)), names_);
    mask_file(finding.module);
    if (finding.call) {
      mask_arguments(finding.call->arguments, names_);
      mask_account(finding.call->explanation);
    }
    if (finding.assertion) {
      mask_account(finding.assertion->text);
      mask_file(finding.assertion->file);
    }
  }

  // Ranks go on sharing their stacks.
  void mask(LoggedStack& stack) {
    const auto [known, is_new] = stacks_.try_emplace(stack.frames().data());
    if (is_new) known->second = {stack, masked_stack(stack, names_)};
    stack = known->second.shown;
  }

  struct Stacks {
    LoggedStack logged;  // held so that its address is not used again
    LoggedStack shown;
  };

  const Names& names_;
  std::map<const LoggedFrame*, Stacks> stacks_;
};

}  // namespace

void Redactor::learn(const Job& job) {
  if (!enabled_) return;
  for (const Process* process : job.in_order()) {
    learn_origin(process->facts, names_);
    learn_files(*process, names_);
    for (const Occurrence& each : process->findings) learn_finding(each.record, names_);
    if (process->exception) learn_stack(process->exception->stack, names_);
  }
  for (const report::RunRecord& run : job.runs) learn_origin(run, names_);
}

Job Redactor::masked(Job job) const {
  if (enabled_) JobMasker(names_).mask(job);
  return job;
}

report::CallRecord Redactor::call(report::CallRecord call) const {
  if (!enabled_) return call;
  mask_arguments(call.arguments, names_);
  mask_place(call.place, names_);
  return call;
}

std::string Redactor::path(std::string_view path) const {
  return enabled_ ? names_.path(path, true) : std::string(path);
}

}  // namespace cudatrace::tools
