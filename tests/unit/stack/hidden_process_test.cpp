#include "stack/hidden_process.h"

#include <csignal>

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cudatrace::stack {
namespace {

using namespace std::chrono_literals;

std::string shell(const char* script, std::string_view input = {}, std::chrono::milliseconds limit = 60s) {
  return run_hidden({"/bin/sh", "-c", script}, input, limit);
}

TEST(HiddenProcess, PassesMoreThanAPipeHolds) {
  const std::string input(1 << 20, 'x');
  EXPECT_EQ(shell("cat", input), input);
}

TEST(HiddenProcess, GivesNothingForAMissingProgram) { EXPECT_EQ(run_hidden({"/no/such"}, "x", 60s), ""); }

TEST(HiddenProcess, KeepsTheOutputOfOneThatOverruns) {
  EXPECT_EQ(shell("echo early; exec sleep 1000", {}, 1s), "early\n");
}

TEST(HiddenProcess, InheritsNoVariablesOrDescriptors) {
  setenv("CUDATRACE_TEST_VARIABLE", "set", 1);
  dup2(STDERR_FILENO, 77);
  EXPECT_EQ(shell("echo \"[$CUDATRACE_TEST_VARIABLE]\"; test -e /proc/$$/fd/77 || echo closed"),
            "[]\nclosed\n");
  close(77);
}

[[noreturn]] void run_as_a_watchful_parent(sighandler_t on_child) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  signal(SIGCHLD, on_child);
  pthread_atfork([] { _exit(3); }, nullptr, nullptr);
  for (int descriptor = 0; descriptor < 3; ++descriptor) close(descriptor);
  if (shell("cat", "text") != "text") _exit(4);
  _exit(waitpid(-1, nullptr, __WALL) == -1 && errno == ECHILD && dup(STDIN_FILENO) == -1 ? 0 : 5);
}

TEST(HiddenProcess, IsInvisibleAndNeedsNoStandardStreams) {
  EXPECT_EXIT(run_as_a_watchful_parent([](int) { _exit(2); }), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run_as_a_watchful_parent(SIG_IGN), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace cudatrace::stack
