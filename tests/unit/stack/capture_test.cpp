#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include <execinfo.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/loaded.h"
#include "base/per_process.h"
#include "shapes.h"
#include "stack/depot.h"
#include "stack/stack.h"

namespace cudatrace {
namespace {

using Offsets = std::vector<std::uint64_t>;
using Path = std::vector<std::uint8_t>;

thread_local StackId captured;
thread_local std::vector<void*> reference;

void capture_only() { captured = stack::capture(); }

void capture_and_backtrace() {
  captured = stack::capture();
  reference.resize(1024);
  reference.resize(backtrace(reference.data(), static_cast<int>(reference.size())));
}

// Both leave out the innermost frame, where the two calls differ.
Offsets captured_offsets() {
  Offsets offsets;
  for (const auto& frame : stack::depot::read(static_cast<stack::depot::Id>(captured)).native) {
    offsets.push_back(frame.offset);
  }
  return offsets.empty() ? offsets : Offsets(offsets.begin() + 1, offsets.end());
}

Offsets reference_offsets() {
  static const std::vector<LoadedFile> files = loaded_files();
  Offsets offsets;
  for (const void* address : reference) {
    const auto file = std::find_if(files.begin(), files.end(), [&](auto& one) { return one.holds(address); });
    if (file != files.end()) offsets.push_back(reinterpret_cast<std::uintptr_t>(address) - 1 - file->bias);
  }
  // A sanitizer's backtrace adds a frame of its own.
  const bool intercepted = !files.front().holds(reference.front());
  return {offsets.begin() + (intercepted ? 2 : 1), offsets.end()};
}

Path random_path(std::mt19937& random, std::size_t longest) {
  Path path(random() % (longest + 1));
  for (auto& kind : path) kind = random() % shapes::kKinds;
  return path;
}

void expect_random_stacks_are_right(unsigned seed, int count, std::size_t longest) {
  std::mt19937 random(seed);
  for (int i = 0; i < count; ++i) {
    shapes::descend(random_path(random, longest), capture_and_backtrace);
    ASSERT_EQ(captured_offsets(), reference_offsets()) << "seed " << seed << ", stack " << i;
  }
}

// Runs in a child, so that it may wreck the process.
template <typename Body>
void expect_in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    abandon_process_state();
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Capture, AgreesWithBacktraceOnStacksThatRecur) { expect_random_stacks_are_right(1, 8000, 4); }

TEST(Capture, AgreesWithBacktraceOnMoreStacksThanAreCached) { expect_random_stacks_are_right(2, 4000, 40); }

TEST(Capture, AgreesWithBacktraceOnManyThreads) {
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 40; ++seed)
    threads.emplace_back(expect_random_stacks_are_right, seed, 200, 3);
}

TEST(Capture, GivesEqualStacksOneIdAndOthersAnother) {
  std::mt19937 random(3);
  std::map<Offsets, StackId> ids;
  for (int i = 0; i < 500; ++i) {
    shapes::descend(random_path(random, 3), capture_and_backtrace);
    EXPECT_EQ(ids.try_emplace(reference_offsets(), captured).first->second, captured);
  }
  EXPECT_GT(ids.size(), 50U);
  EXPECT_NE(ids.begin()->second, ids.rbegin()->second);
}

TEST(Capture, CrossesHugeFrames) {
  for (int i = 0; i < 2; ++i) {
    shapes::descend(Path{0, shapes::kHugeFrame, 3}, capture_and_backtrace);
    EXPECT_EQ(captured_offsets(), reference_offsets());
  }
}

TEST(Capture, KeepsTheInnermostFramesOfADeepStack) {
  shapes::descend(Path(300, 0), capture_and_backtrace);
  Offsets expected = reference_offsets();
  expected.resize(255);
  EXPECT_EQ(captured_offsets(), expected);
}

TEST(Capture, CrossesASignalOnItsOwnStack) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "the sanitizer objects to allocating in a handler, even after raise()";
#endif
  expect_in_child([] {
    std::vector<char> memory(1 << 20);
    const stack_t alternate{.ss_sp = memory.data(), .ss_size = memory.size()};
    sigaltstack(&alternate, nullptr);
    struct sigaction action {};
    action.sa_handler = [](int) { capture_and_backtrace(); };
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    shapes::descend(Path{3, 6, 0}, [] { raise(SIGUSR1); });
    const Offsets got = captured_offsets();
    const Offsets expected = reference_offsets();
    ASSERT_EQ(got.size(), expected.size());
    // The interrupted frame's address follows no call, so nothing is taken off it.
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_LE(got[i] - expected[i], 1U);
  });
}

TEST(Capture, WorksOnAFiber) {
  std::vector<char> memory(1 << 20);
  ucontext_t home{};
  ucontext_t fiber{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = memory.data(), .ss_size = memory.size()};
  fiber.uc_link = &home;
  makecontext(
      &fiber,
      [] {
        shapes::descend(Path{4, 1, 6}, capture_and_backtrace);
      },
      0);
  swapcontext(&home, &fiber);
  EXPECT_EQ(captured_offsets(), reference_offsets());
}

TEST(Capture, TakesNoDescriptorAndKeepsErrno) {
  expect_in_child([] {
    for (int descriptor = 3; descriptor < 64; ++descriptor) close(descriptor);
    errno = EDOM;
    shapes::descend(Path{5, 6, 2}, capture_only);
    EXPECT_EQ(errno, EDOM);
    EXPECT_NE(captured, StackId::none);
    for (int descriptor = 3; descriptor < 64; ++descriptor) EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
  });
}

TEST(Capture, WorksInAChildForkedWhileOthersCapture) {
  capture_and_backtrace();
  std::atomic<bool> stop = false;
  std::jthread busy([&] {
    std::mt19937 random(4);
    while (!stop)
      shapes::descend(Path{shapes::kHugeFrame, static_cast<std::uint8_t>(random() % 3)}, capture_only);
  });
  for (int i = 0; i < 50; ++i) {
    expect_in_child([] {
      EXPECT_EQ(captured_offsets(), reference_offsets());
      expect_random_stacks_are_right(5, 3, 5);
    });
  }
  stop = true;
}

long resident_bytes() {
  long size = 0;
  long resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize();
}

TEST(Capture, StaysWithinItsMemoryAndNeverLiesWhenFull) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "a sanitizer's memory would be counted";
#endif
  expect_in_child([] {
    capture_and_backtrace();
    const long before = resident_bytes();
    for (unsigned seed = 0; seed < 30; ++seed) {
      std::jthread([seed] {
        std::mt19937 random(seed);
        for (int i = 0; i < 1200; ++i) shapes::descend(random_path(random, 60), capture_only);
      }).join();
    }
    EXPECT_LT(resident_bytes() - before, 30 << 20);
    EXPECT_EQ(captured_offsets(), reference_offsets());
    std::mt19937 random(99);
    int lost = 0;
    for (int i = 0; i < 100; ++i) {
      shapes::descend(random_path(random, 60), capture_and_backtrace);
      lost += captured == StackId::none ? 1 : 0;
      EXPECT_TRUE(captured == StackId::none || captured_offsets() == reference_offsets());
    }
    EXPECT_GT(lost, 0) << "the test did not fill the depot";
  });
}

TEST(Resolve, NamesFunctionsWithoutTheHelper) {
  shapes::descend(Path{3}, capture_only);
  const std::vector<Frame> frames = stack::resolve_symbols(captured);
  ASSERT_GT(frames.size(), 3U);
  EXPECT_EQ(stack::short_name(frames[0].function), "capture_only");
  EXPECT_EQ(stack::short_name(frames[1].function), "descend");
  EXPECT_EQ(stack::short_name(frames[2].function), "variable");
  EXPECT_TRUE(frames[0].module.ends_with("/unit_stack"));
  EXPECT_EQ(frames.back().owner, Owner::system);
}

TEST(Resolve, HasNothingToSayOfNoStack) {
  EXPECT_TRUE(stack::resolve_symbols(StackId::none).empty());
  EXPECT_EQ(stack::place(StackId::none), "an unknown place");
}

}  // namespace
}  // namespace cudatrace
