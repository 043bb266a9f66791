#include "child/child.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <system_error>

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/poll.h"
#include "base/text.h"
#include "scratch_file.h"

namespace cudatrace::tools {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void be_the_child(const std::function<std::string()>& work, const ScratchFile& answer,
                               const ScratchFile& log) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // A child that is stuck in the kernel must not hold the caller's pipe open.
  dup2(log.descriptor(), STDOUT_FILENO);
  dup2(log.descriptor(), STDERR_FILENO);
  try {
    answer.append(work());
    _exit(0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  _exit(1);
}

// The wait status, or nothing if the child is still there.
std::optional<int> wait_for(pid_t child, std::chrono::milliseconds limit) {
  int status = 0;
  if (!poll_until(limit, [&] { return waitpid(child, &status, WNOHANG) == child; })) return std::nullopt;
  return status;
}

}  // namespace

ChildResult run_in_child(const std::function<std::string()>& work, std::chrono::milliseconds limit) {
  // Unlike pipes these never fill up, so the parent need not read while it waits.
  const ScratchFile answer;
  const ScratchFile log;
  // If the caller ignored SIGCHLD, there would be no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) be_the_child(work, answer, log);

  const std::optional<int> status = wait_for(child, limit);
  if (status == 0) return {.answer = answer.contents()};
  ChildResult result{.timed_out = !status};
  if (result.timed_out) {
    kill(child, SIGKILL);
    result.problem = fmt::format("did not finish in {:g} s", std::chrono::duration<double>(limit).count());
    if (!wait_for(child, 3s)) result.problem += fmt::format(", and process {} cannot be killed", child);
  } else if (WIFSIGNALED(*status)) {
    result.problem = fmt::format("died of signal {} ({})", WTERMSIG(*status), strsignal(WTERMSIG(*status)));
  } else {
    result.problem = fmt::format("exited with status {}", WEXITSTATUS(*status));
  }
  if (const auto lines = split(log.contents(), "\n"); !lines.empty()) result.problem += ": " + lines.back();
  return result;
}

}  // namespace cudatrace::tools
