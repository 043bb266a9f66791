#include "replay/process.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "replay/status.h"

namespace cudatrace::replay {
namespace {

constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
constexpr Seconds kTimeToDie{30};
constexpr int kNotStarted = 127;

volatile std::sig_atomic_t interrupted_by = 0;

void set_ending_signals(void (*action)(int)) {
  for (const int each : kEndingSignals) {
    if (std::signal(each, action) == SIG_IGN) std::signal(each, SIG_IGN);  // as under nohup
  }
}

[[noreturn]] void become(const Process& process) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  if (process.other_layout) personality(personality(0xffffffff) ^ ADDR_COMPAT_LAYOUT);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(open(process.log.c_str(), O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  for (const auto& [name, value] : process.variables) setenv(name, value.c_str(), 1);
  std::vector<char*> words(process.command.size() + 1);
  std::ranges::transform(process.command, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  execv(words.front(), words.data());
  std::perror(words.front());
  _exit(kNotStarted);
}

// Two processes that fault at once can take a GPU out of service, so none may outlast its turn.
void end_group(pid_t group) {
  const bool gone = poll_until(kTimeToDie, [&] {
    while (waitpid(-group, nullptr, WNOHANG) > 0) {
    }
    return kill(-group, SIGKILL) != 0;
  });
  if (!gone) throw CannotReplay(fmt::format("process {} cannot be killed; run `cudatrace doctor`", group));
}

std::string describe(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return status == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
}

bool is_unwanted(std::string_view variable) {
  constexpr std::array kParts = {"COREDUMP", "PTX_JIT", "_JIT=", "WAITS_ON_EXCEPTION"};
  return variable.starts_with("CUDATRACE_") ||
         (variable.starts_with("CUDA_") &&
          std::ranges::any_of(kParts, [&](const char* part) { return contains(variable, part); }));
}

}  // namespace

Workroom::Workroom() {
  const char* folder = std::getenv("TMPDIR");
  path_ = resolved_path(folder != nullptr && *folder != '\0' ? folder : "/tmp") + "/cudatrace-replay-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    throw CannotReplay(fmt::format("cannot make a folder in {}: {}; set TMPDIR to another", folder_of(path_),
                                   std::strerror(errno)));
  }
  set_ending_signals([](int signal) { interrupted_by = signal; });
  std::signal(SIGCHLD, SIG_DFL);
  // So that the children of a child that has died can be waited for.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Workroom::~Workroom() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  set_ending_signals(SIG_DFL);
  if (interrupted_by != 0) std::raise(interrupted_by);
}

std::string Workroom::fresh(const char* name) const {
  std::string path = path_ + "/" + name;
  unlink(path.c_str());
  return path;
}

std::string run_process(const Process& process) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw CannotReplay(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (child == 0) become(process);
  setpgid(child, child);
  int status = 0;
  const bool ended = poll_until(
      process.limit, [&] { return interrupted_by != 0 || waitpid(child, &status, WNOHANG) == child; });
  end_group(child);
  if (interrupted_by != 0) throw CannotReplay("interrupted");
  return ended ? describe(status) : fmt::format("did not finish in {:.0f} s", process.limit.count());
}

void clean_environment() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string name(variable.substr(0, variable.find('=')));
    if (is_unwanted(name + "=")) names.push_back(name);
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  // Another preload may be what gives this machine its GPU.
  if (const char* preloads = std::getenv("LD_PRELOAD")) {
    std::vector<std::string> kept = split(preloads, ": ");
    std::erase_if(kept, [](const std::string& each) { return contains(file_name(each), "cudatrace"); });
    setenv("LD_PRELOAD", join(kept, ":").c_str(), 1);
  }
}

}  // namespace cudatrace::replay
