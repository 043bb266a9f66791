// cudatrace status: asks a running process what it is doing with CUDA.
#include <cstring>
#include <map>
#include <memory>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/poll.h"
#include "base/text.h"
#include "command.h"
#include "report/render.h"
#include "report/status_request.h"

namespace cudatrace::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr Seconds kPatience{10};

// The words of one row of /proc/PID/status.
std::vector<std::string> status_row(const std::string& status, const std::string& name) {
  for (const std::string& line : split(status, "\n")) {
    if (line.starts_with(name + ":")) return split(line.substr(name.size() + 1), " \t");
  }
  return {};
}

// The watchdog's folder in /proc, or an empty string. The process's own loses its links with the main thread.
std::string find_watchdog(int pid) {
  for (const std::string& task : matching_paths(fmt::format("/proc/{}/task/*", pid))) {
    // The main thread of `cudatrace run` has that name too.
    if (file_name(task) != std::to_string(pid) && read_line(task + "/comm") == kWatchdogName) return task;
  }
  return {};
}

bool has_watchdog(int pid) { return !find_watchdog(pid).empty(); }

using Children = std::multimap<int, int>;

Children all_children() {
  Children children;
  for (const std::string& path : matching_paths("/proc/[0-9]*/status")) {
    const std::vector<std::string> parent = status_row(read_file(path), "PPid");
    if (!parent.empty()) children.emplace(std::stoi(parent.front()), std::stoi(split(path, "/").at(1)));
  }
  return children;
}

void add_traced_below(int pid, const Children& children, std::vector<std::string>& traced) {
  for (auto [child, end] = children.equal_range(pid); child != end; ++child) {
    if (has_watchdog(child->second)) {
      traced.push_back(std::to_string(child->second));
    } else {
      add_traced_below(child->second, children, traced);
    }
  }
}

// The process itself or else the one below it, since a user often has the number of a launcher.
int choose_process(int pid) {
  if (pid <= 0 || has_watchdog(pid)) return pid;
  std::vector<std::string> traced;
  add_traced_below(pid, all_children(), traced);
  if (traced.size() > 1)
    throw BadInput(
        fmt::format("process {} has several traced children; ask one of {}", pid, join(traced, ", ")));
  return traced.empty() ? pid : std::stoi(traced.front());
}

// Empty if no answer came.
std::string ask(int pid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid));
  const std::vector<std::string> users = status_row(status, "Uid");
  if (users.size() < 2) throw BadInput(fmt::format("there is no process {}", pid));
  const std::string watchdog = find_watchdog(pid);
  if (watchdog.empty()) {
    throw BadInput(fmt::format("process {} does not run under cudatrace, or has not started CUDA", pid));
  }
  // In a container the process has another number and another /tmp.
  const std::vector<std::string> numbers = status_row(status, "NSpid");
  const std::string path = fmt::format(
      "{}/root{}", watchdog, status_request_path(numbers.empty() ? pid : std::stoi(numbers.back())));
  unlink(path.c_str());
  const int request = open(path.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (request < 0 || fchown(request, std::stoul(users[1]), -1) != 0) {
    const std::string reason = std::strerror(errno);
    unlink(path.c_str());
    throw BadInput(fmt::format("cannot ask process {} through {}: {}", pid, path, reason));
  }
  std::string answer;
  const bool answered = poll_until(kPatience, [&] {
    answer = read_file(fmt::format("/proc/self/fd/{}", request));
    return answer.ends_with('\n');
  });
  unlink(path.c_str());
  close(request);
  return answered ? answer : "";
}

void print_row(std::string_view label, const std::string& text) {
  fmt::print("  {:<12} {}\n", label, report::printable(text));
}

void print_text(const Json& state, int pid) {
  fmt::print("process {}: {}, {}, {} unfinished\n", pid, counted(state.at("calls"), "CUDA call"),
             counted(state.at("launches"), "launch", "launches"), format_count(state.at("unfinished")));
  for (const Json& work : state.at("running")) {
    print_row("running", fmt::format("{} from {}", work.value("name", ""), work.value("place", "")));
    print_row("", work.value("text", ""));
  }
  if (state.at("running").empty()) print_row("running", "no GPU work that cudatrace follows");
  for (const Json& thread : state.at("threads")) {
    const std::string place = thread.value("place", "");
    print_row("waiting", fmt::format("thread {} in {}{}", thread.value("thread", 0), thread.value("call", ""),
                                     place.empty() ? "" : " at " + place));
  }
  for (const Json& device : state.at("memory")) {
    print_row("memory",
              fmt::format("{} on GPU {}", format_bytes(device.at("bytes")), device.value("device", 0)));
  }
}

int show(int pid, bool json) {
  const std::string answer = ask(pid);
  if (answer.empty()) {
    fmt::print(stderr, "cudatrace: process {} did not answer in {:.0f} s; it may be stopped\n", pid,
               kPatience.count());
    return 1;
  }
  const Json state = Json::parse(answer);
  json ? fmt::print("{}\n", state.dump(2)) : print_text(state, pid);
  return 0;
}

const Command kStatus("status", "Show what a running, traced process is doing with CUDA",
                      [](Arguments& arguments) -> Command::Run {
                        auto pid = std::make_shared<int>(0);
                        auto json = std::make_shared<bool>(false);
                        arguments.option("pid", *pid, "The process, or one that started it", true);
                        arguments.flag("--json", *json, "Print one JSON document");
                        return [pid, json] { return show(choose_process(*pid), *json); };
                      });

}  // namespace
}  // namespace cudatrace::tools
