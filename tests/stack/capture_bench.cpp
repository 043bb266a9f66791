// The cost of stack::capture() on stacks shaped like a training step's, beside glibc's backtrace().
// Build the target stack_bench with optimisation. python_bench.py adds the Python frames.
#include <algorithm>
#include <array>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include <execinfo.h>
#include <fmt/core.h>

#include "shapes.h"
#include "stack/stack.h"

namespace {

using namespace cudatrace;
using Path = std::vector<std::uint8_t>;

// Each element is two frames. Stacks share one of a few outer parts, and differ further in.
std::vector<Path> training_step(int stacks) {
  std::mt19937 random(1);
  std::vector<Path> paths(stacks, Path(28, 0));
  for (Path& path : paths) {
    path[10] = random() % 3;
    std::generate(path.end() - 10, path.end(), [&] { return random() % 3; });
  }
  return paths;
}

double thread_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

double time_each(const std::vector<Path>& paths, shapes::Leaf leaf, std::size_t calls) {
  const double start = thread_nanoseconds();
  for (std::size_t i = 0; i < calls; ++i) shapes::descend(paths[i % paths.size()], leaf);
  return (thread_nanoseconds() - start) / static_cast<double>(calls);
}

// The median cost of `leaf`, less that of building the stacks.
double cost(const std::vector<Path>& paths, shapes::Leaf leaf, std::size_t calls) {
  std::array<double, 21> rounds{};
  for (double& round : rounds)
    round = time_each(paths, leaf, calls) - time_each(
                                                paths, [] {}, calls);
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2];
}

void capture() { stack::capture(); }

void glibc_backtrace() {
  std::array<void*, 128> frames{};
  backtrace(frames.data(), frames.size());
}

}  // namespace

int main() {
  fmt::print("Nanoseconds for a stack of about 60 native frames\n");
  fmt::print("{:>8} {:>11} {:>12} {:>13} {:>10}\n", "stacks", "first time", "seen before", "on 8 threads",
             "backtrace");
  for (const int stacks : {1, 100, 1000, 2000, 10000}) {
    const std::vector<Path> paths = training_step(stacks);
    double first = 0;
    double again = 0;
    std::jthread([&] {
      first = time_each(paths, capture, paths.size());
      again = cost(paths, capture, 20000);
    }).join();
    std::array<double, 8> each{};
    std::vector<std::jthread> threads;
    threads.reserve(each.size());
    for (double& result : each) threads.emplace_back([&] { result = cost(paths, capture, 10000); });
    threads.clear();
    fmt::print("{:8} {:11.0f} {:12.0f} {:13.0f} {:10.0f}\n", stacks, first, again,
               *std::max_element(each.begin(), each.end()), cost(paths, glibc_backtrace, 200));
  }
}
