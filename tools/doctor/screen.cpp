#include "screen.h"

#include <array>

#include <fmt/color.h>

#include "base/text.h"
#include "command.h"
#include "report/render.h"

namespace cudatrace::doctor {
namespace {

constexpr int kMarkWidth = 7;
constexpr int kNameWidth = 12;

const char* mark_of(Status status) {
  constexpr std::array kMarks = {"", "ok", "skipped", "WARNING", "BLOCKED", "FAILED"};
  return kMarks.at(static_cast<std::size_t>(status));
}

}  // namespace

Screen::Screen(bool on) : on_(on), colour_(tools::use_colour()) {}

void Screen::print(const std::string& line) const {
  if (!on_) return;
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

std::string Screen::painted(const std::string& text, Status status) const {
  if (!colour_ || status == Status::info || status == Status::skipped) return text;
  auto colour = fmt::terminal_color::yellow;
  if (status == Status::passed) colour = fmt::terminal_color::green;
  if (status == Status::failed) colour = fmt::terminal_color::red;
  return fmt::format(fmt::fg(colour), "{}", text);
}

void Screen::heading(const std::string& text) {
  previous_ = {};
  print(colour_ ? fmt::format(fmt::emphasis::bold, "{}", report::printable(text)) : report::printable(text));
}

void Screen::heading(const Gpu& gpu) {
  heading(fmt::format("GPU {}: {}, sm_{}{}, {}{}", gpu.ordinal, gpu.name, gpu.major, gpu.minor,
                      format_bytes(gpu.memory_bytes),
                      gpu.pci_address.empty() ? "" : ", at " + gpu.pci_address));
}

void Screen::row(const Row& row) {
  print(fmt::format("  {:{}} {} {}", row.name == previous_.name ? "" : row.name, kNameWidth,
                    painted(fmt::format("{:{}}", mark_of(row.status), kMarkWidth), row.status),
                    report::printable(row.detail)));
  if (!row.fix.empty() && row.fix != previous_.fix) {
    print(fmt::format("  {:{}} {:{}} {}", "", kNameWidth, "fix", kMarkWidth, report::printable(row.fix)));
  }
  previous_ = row;
}

void Screen::rows(const Rows& rows) {
  for (const Row& each : rows) row(each);
}

void Screen::verdict(const Verdict& verdict) { print("\n" + painted(verdict.text, verdict.status)); }

}  // namespace cudatrace::doctor
