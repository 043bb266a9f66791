#include "run/child.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cudatrace::tools {
namespace {

// Stop signals are left alone: Ctrl-Z must stop us too, or the shell would not notice.
sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT,
                         SIGWINCH, SIGCONT, SIGPIPE, SIGXFSZ}) {
    sigaddset(&signals, each);
  }
  return signals;
}

bool should_pass_on(const siginfo_t& signal, pid_t child) {
  if (signal.si_signo == SIGCHLD) return false;
  // The terminal signals the whole process group, except that a hang-up goes to the session's leader.
  if (signal.si_code == SI_KERNEL) return signal.si_signo == SIGHUP && getsid(0) == getpid();
  return signal.si_pid != child;
}

int wait_and_pass_on(pid_t child, const sigset_t& signals) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t signal{};
    if (sigwaitinfo(&signals, &signal) > 0 && should_pass_on(signal, child)) kill(child, signal.si_signo);
  }
  return status;
}

}  // namespace

ChildResult run_child(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  const sigset_t signals = watched_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  // With SIGCHLD ignored, there would be no status to wait for.
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> failure{};
  const pid_t child = pipe2(failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that we cannot pass on
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(words.front(), words.data());
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 && error == ENOENT ? 127 : 126);
  }

  close(failure[1]);
  ChildResult result;
  if (read(failure[0], &result.exec_error, sizeof result.exec_error) <= 0) result.exec_error = 0;
  close(failure[0]);
  result.status = wait_and_pass_on(child, signals);
  return result;
}

int end_like(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  // Our core dump would replace the child's.
  prctl(PR_SET_DUMPABLE, 0);
  sigset_t just_it;
  sigemptyset(&just_it);
  sigaddset(&just_it, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &just_it, nullptr);
  return 128 + signal;  // a container's first process cannot be killed that way
}

}  // namespace cudatrace::tools
