#include "report/render.h"

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/core.h>

#include "base/text.h"
#include "report/fields.h"
#include "report/stack_text.h"

namespace cudatrace::report {
namespace {

constexpr std::size_t kLongestRow = 2000;
constexpr std::size_t kSuspectsShown = 8;

constexpr std::string_view kBold = "1";
constexpr std::array<std::string_view, 3> kSeverityColours = {"1;36", "1;33", "1;31"};

std::string paint(std::string_view text, std::string_view code, bool colour) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

// The two columns under a headline. A label is printed once for all the rows that follow it.
class Rows {
 public:
  explicit Rows(bool colour) : colour_(colour) {}

  void add(std::string_view label, std::string_view text) {
    for (const std::string& line : split(text, "\n")) add_line(label, {line});
  }
  void add(std::string_view label, const std::vector<StackLine>& lines, std::string_view indent = {}) {
    for (const StackLine& line : lines) add_line(label, {std::string(indent) + line.text, line.own});
  }
  void repeat_label() { label_.clear(); }
  const std::string& text() const { return text_; }

 private:
  void add_line(std::string_view label, const StackLine& line) {
    std::string margin = fmt::format("{:<11}", label != label_ ? printable(label) : "");
    label_ = label;
    // The mark would touch a label that fills its column.
    if (line.own && margin.back() != ' ') margin += fmt::format("\n  {:<11}", "");
    const std::string body = printable(clip(line.text, kLongestRow));
    text_ +=
        fmt::format("  {}{} {}\n", margin, line.own ? '>' : ' ', paint(body, kBold, colour_ && line.own));
  }

  bool colour_;
  std::string label_;
  std::string text_;
};

std::string describe_call(std::string_view name, const std::vector<Detail>& arguments) {
  std::vector<std::string> pieces;
  pieces.reserve(arguments.size());
  for (const Detail& argument : arguments) pieces.push_back(argument.label + "=" + argument.text);
  return fmt::format("{}({})", name, join(pieces, ", "));
}

std::string describe_result(int code, std::string_view error) {
  return error.empty() ? std::to_string(code) : fmt::format("{} ({})", error, code);
}

void add_call(Rows& rows, const FailedCall& call) {
  if (!call.name.empty()) rows.add("call", describe_call(call.name, call.arguments));
  if (call.code != 0) {
    rows.add("returned", describe_result(call.code, call.error) +
                             (call.driver_call.empty() ? "" : ", from " + call.driver_call));
  }
  rows.add("driver says", call.explanation);
}

void add_certainty(Rows& rows, const FindingRecord& record) {
  const Finding& finding = record.finding;
  if (finding.certainty) {
    rows.add("certainty",
             fmt::format("{}{}{}", name_of(*finding.certainty), finding.certainty_reason.empty() ? "" : ": ",
                         finding.certainty_reason));
  }
  const std::size_t shown = std::min(record.suspects.size(), kSuspectsShown);
  for (std::size_t i = 0; i < shown; ++i) {
    rows.add("suspects", fmt::format("{}. {}", i + 1, record.suspects[i].text));
    rows.add("suspects", fold_briefly(record.suspects[i].stack), "   ");
  }
  if (shown < record.suspects.size()) {
    rows.add("suspects",
             fmt::format("… and {} more, which the JSON log lists", record.suspects.size() - shown));
  }
}

// The length of the character that starts `text` if it is safe to print, otherwise 0.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t point = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte & 0x3f);
  }
  // 0x80 to 0x9f are control characters too.
  constexpr std::array<char32_t, 5> kLowest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
  const bool reorders_text = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return point >= kLowest.at(length) && point <= 0x10ffff && !is_surrogate && !reorders_text ? length : 0;
}

}  // namespace

std::string to_text(const FindingRecord& record, const TextStyle& style) {
  const Finding& finding = record.finding;
  Rows rows(style.colour);
  rows.add("in kernel", list_frames(record.device_stack));
  rows.add(finding.stack_label, fold(record.stack));
  if (finding.call) add_call(rows, *finding.call);
  for (const Detail& detail : finding.details) {
    if (!detail.folded) rows.add(detail.label, detail.text);
  }
  add_certainty(rows, record);
  for (const LoggedRelated& related : record.related) {
    rows.repeat_label();
    rows.add(related.role, related.text);
    rows.add(related.role, fold_briefly(related.stack));
  }
  rows.add("seen", style.origin);
  rows.add("fix", finding.fix);

  const std::string title = fmt::format("{} {}:", name_of(finding.severity), printable(record.id_name()));
  return fmt::format(
      "{}{} {}\n{}", style.prefix,
      paint(title, kSeverityColours.at(static_cast<std::size_t>(finding.severity)), style.colour),
      printable(clip(finding.summary, kLongestRow)), rows.text());
}

std::string to_text(const CallRecord& call) {
  std::string text = fmt::format("{} = {}", describe_call(call.name, call.arguments),
                                 describe_result(call.code, call.error));
  if (call.launch != 0) text += fmt::format(", launch #{}", call.launch);
  if (!call.kernel.empty()) text += " of " + stack::short_name(call.kernel);
  if (!call.kernel_arguments.empty()) text += fmt::format("({})", join(call.kernel_arguments, ", "));
  return printable(clip(text, kLongestRow) + (call.place.empty() ? "" : ", at " + call.place));
}

std::string to_text(std::vector<CallTotal> totals) {
  std::ranges::stable_sort(totals,
                           [](const CallTotal& a, const CallTotal& b) { return a.total_ns > b.total_ns; });
  constexpr std::string_view kRow = "{:>9} {:>13} {:>9} {:>9} {:>9}  {}\n";
  std::string text = fmt::format(kRow, "time", "calls", "failed", "mean", "longest", "name");
  for (const CallTotal& each : totals) {
    text +=
        fmt::format(kRow, format_duration(each.total_ns), format_count(each.count), format_count(each.failed),
                    format_duration(each.total_ns / std::max<std::uint64_t>(each.count, 1)),
                    format_duration(each.longest_ns), printable(each.name));
  }
  return text;
}

std::string format_duration(std::uint64_t nanoseconds) {
  auto value = static_cast<double>(nanoseconds);
  for (const char* unit : {"ns", "µs", "ms", "s"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}", value, unit);
    value /= 1000;
  }
  return format_count(nanoseconds / 1'000'000'000) + " s";
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += text[0] == '\t' ? " " : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace cudatrace::report
