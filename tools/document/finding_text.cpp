#include "document/finding_text.h"

#include <map>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "report/render.h"
#include "report/stack_text.h"

namespace cudatrace::tools {

using report::printable;

std::string describe_stack(std::string_view title, const report::LoggedStack& stack) {
  if (stack.frames().empty()) return {};
  std::string text = printable(title) + '\n';
  std::map<std::string, std::string> unresolved;
  for (const report::LoggedFrame& frame : stack.frames()) {
    text += fmt::format("{} {}\n", frame.own ? '>' : ' ', printable(report::describe(frame)));
    if (frame.file.empty() && !frame.build_id.empty() && frame.owner == Owner::user) {
      unresolved[std::string(file_name(frame.module))] = frame.build_id;
    }
  }
  for (const auto& [module, build_id] : unresolved)
    text += printable(fmt::format("  ({} has build id {})", module, build_id)) + '\n';
  return text;
}

std::string describe_stacks(const report::FindingRecord& record) {
  const std::string& kernel = record.finding.kernel;
  std::string text = kernel.empty() ? "" : fmt::format("kernel\n  {}\n", printable(kernel));
  text += describe_stack("inside the kernel", record.device_stack);
  text += describe_stack(record.finding.stack_label, record.stack);
  for (const auto& related : record.related) text += describe_stack(related.role, related.stack);
  for (const auto& suspect : record.suspects) text += describe_stack(suspect.text, suspect.stack);
  return text;
}

std::string describe_folded_details(const Finding& finding) {
  std::string text;
  for (const Detail& detail : finding.details) {
    if (!detail.folded) continue;
    for (const std::string& line : split(detail.text, "\n"))
      text += printable(fmt::format("{:<12} {}", detail.label, line)) + '\n';
  }
  return text;
}

std::string describe_exception(const report::ExceptionRecord& exception, bool briefly) {
  const std::vector<std::string> lines = split(exception.text, "\n");
  std::string text = printable(exception.name + (lines.empty() ? "" : ": " + lines.front())) + '\n';
  for (std::size_t i = 1; i < lines.size() && !briefly; ++i) text += "  " + printable(lines[i]) + '\n';
  std::string_view label = "raised at";
  for (const report::StackLine& line : (briefly ? report::fold_briefly : report::fold)(exception.stack))
    text +=
        fmt::format("  {:<11}{} {}\n", std::exchange(label, ""), line.own ? '>' : ' ', printable(line.text));
  return text;
}

}  // namespace cudatrace::tools
