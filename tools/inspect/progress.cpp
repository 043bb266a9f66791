#include "progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "report/render.h"

namespace cudatrace::inspect {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::size_t kLongestName = 36;  // so that the line does not wrap

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) != 0), due_(Clock::now() + (terminal_ ? 300ms : 5s)) {}

Progress::~Progress() {
  if (drawn_ && terminal_) std::fputs(kEraseLine.data(), stderr);
}

void Progress::start_file(const std::string& name) {
  ++files_;
  name_ = file_name(name);
  add_bytes(0);
}

void Progress::add_bytes(std::size_t count) {
  bytes_ += count;
  if (Clock::now() < due_) return;
  due_ = Clock::now() + (terminal_ ? 100ms : 5s);
  drawn_ = true;
  const std::string line =
      fmt::format("{}{}, {} read: {}{}", terminal_ ? kEraseLine : "", counted(files_, "file"),
                  format_bytes(bytes_), clip(report::printable(name_), kLongestName), terminal_ ? "" : "\n");
  std::fputs(line.c_str(), stderr);
}

}  // namespace cudatrace::inspect
