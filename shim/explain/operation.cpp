#include "explain/operation.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostFused = 16;
constexpr std::size_t kMostModelLines = 4;

std::string describe_fused(std::vector<std::string> names) {
  if (names.size() > kMostFused) {
    names[kMostFused] = fmt::format("and {} more", names.size() - kMostFused);
    names.resize(kMostFused + 1);
  }
  return join(names, ", ");
}

std::string describe_node(const Operation& operation) {
  return fmt::format("{} {}{}", operation.recomputes ? "while recomputing a checkpoint for" : "in",
                     operation.node, operation.forward ? ", the backward of " + operation.forward.place : "");
}

// "index, which calls nonzero".
std::string describe_calls(const std::vector<std::string>& names) {
  return names.front() + (names.front() != names.back() ? ", which calls " + names.back() : "");
}

}  // namespace

bool involves(const Operation& operation, std::string_view name) {
  return std::ranges::count(operation.names, name) != 0;
}

std::string with_operation(const std::string& summary, const Operation& operation) {
  if (!operation.node.empty()) return fmt::format("{}, {}", summary, describe_node(operation));
  if (operation.names.empty() || contains(summary, operation.names.front() + ' ')) return summary;
  return fmt::format("{}, in {}", summary, operation.names.front());
}

std::string add_maker(Cause& cause, const Pointer* tensor) {
  const Site made = tensor != nullptr ? tensor->where.block.made : Site{};
  // A block of a pool has no place.
  if (!made || made.place.empty()) return {};
  cause.rows.back().text += "; that tensor was made at " + made.place;
  cause.related.push_back({"tensor from", made.stack});
  return made.place;
}

void add_operation(Finding& finding, const Operation& operation) {
  std::vector<Detail> rows;
  if (!operation.names.empty()) {
    finding.operation = operation.names.front();
    rows.push_back({"operation", describe_calls(operation.names)});
  } else if (!operation.fused.empty()) {
    finding.operation = join(operation.fused, ", ");
    rows.push_back({"operation", describe_fused(operation.fused) + ", in one kernel of torch.compile"});
  }
  if (!operation.generated.empty()) rows.push_back({"generated", operation.generated});
  if (!operation.node.empty() && !operation.forward)
    rows.push_back({"backward", operation.node + "; cudatrace does not know a line that made it"});
  finding.details.insert(finding.details.begin(), rows.begin(), rows.end());

  if (operation.forward)
    finding.related.push_back(
        {"forward at", operation.forward.stack, "the line that made " + operation.node});
  const std::size_t lines = operation.model_lines.size();
  for (std::size_t i = 0; i < std::min(lines, kMostModelLines); ++i) {
    finding.related.push_back({"model line", operation.model_lines[i].stack,
                               i == 0 && lines > 1 ? fmt::format("one of {} in this kernel", lines) : ""});
  }
}

}  // namespace cudatrace::explain
