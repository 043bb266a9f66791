// Times what the preload does with the files and images of a process: scan_bench CAPABILITY FILE...
#include <chrono>
#include <span>

#include <fmt/core.h>
#include <sys/resource.h>

#include "base/files.h"
#include "machine/code_check.h"

using namespace cudatrace;

namespace {

template <typename Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int capability = std::stoi(argv[1]);
  const machine::Platform platform{{0, "a GPU", capability / 10, capability % 10}, 13000};
  const std::span<char*> paths(argv + 2, argc - 2);
  const double scan = milliseconds([&] {
    for (const char* path : paths) {
      if (const auto warning = machine::check_file(path, platform).warning)
        fmt::print("{}\n", warning->summary);
    }
  });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("check_file: {} files in {:.1f} ms, {} KiB resident at most\n", paths.size(), scan,
             usage.ru_maxrss);

  constexpr int kLoads = 1000;
  const std::string first = read_file(paths.front(), SIZE_MAX);
  if (first.empty()) return 2;
  const double loads = milliseconds([&] {
    for (int load = 0; load < kLoads; ++load) machine::read_image(first.data());
  });
  fmt::print("read_image of the first file: {:.1f} µs\n", loads * 1000 / kLoads);
}
