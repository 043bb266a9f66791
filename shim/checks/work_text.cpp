#include "checks/work_text.h"

#include <set>

#include <fmt/core.h>

#include "base/text.h"
#include "state/modules.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

using state::WorkKind;

constexpr std::size_t kMostSuspects = 256;

std::string kernel_name(const state::Work& work) { return work.kernel != nullptr ? work.kernel->name : ""; }

std::optional<std::uint64_t> launch_number(const Running& running) {
  return running.queued->launch != 0 ? std::optional(running.queued->launch) : std::nullopt;
}

}  // namespace

std::string format_dimensions(const state::Dimensions& size) {
  return fmt::format("{}x{}x{}", size[0], size[1], size[2]);
}

std::string describe_shape(const state::LaunchShape& shape) {
  std::string text =
      fmt::format("grid {}, block {}", format_dimensions(shape.grid), format_dimensions(shape.block));
  if (shape.shared_bytes != 0)
    text += fmt::format(", {} of dynamic shared memory", format_bytes(shape.shared_bytes));
  return text;
}

std::string name_of(const state::Work& work) {
  if (work.kernel != nullptr) return stack::short_name(work.kernel->name);
  const std::string by = *work.call != '\0' ? fmt::format(" ({})", work.call) : "";
  switch (work.kind) {
    case WorkKind::copy:
      return fmt::format("a {}{}{}", contains(work.call, "Memset") ? "memset" : "copy",
                         work.copy.bytes != 0 ? " of " + format_bytes(work.copy.bytes) : "", by);
    case WorkKind::replay:
      return "a graph replay";
    case WorkKind::opaque:
      return "a conditional or unknown graph node";
    case WorkKind::wait:
      return "a wait for the host or for a value" + by;
    default:
      return "a kernel";
  }
}

std::string describe_launch(const Running& running) {
  const state::Work& work = running.work();
  std::string text = running.queued->launch != 0 ? fmt::format("#{} ", running.queued->launch) : "";
  text += fmt::format("on {}, {}", state::describe_device(running.stream->device), running.stream->name());
  if (running.node != nullptr) {
    text += fmt::format(", node {} of {} in replay {} of a graph", running.node_index + 1,
                        running.queued->graph->nodes.size(), running.queued->replay);
  }
  if (work.kind == WorkKind::kernel) text += ", " + describe_shape(work.shape);
  if (work.kernel != nullptr && !work.kernel->file.empty()) {
    text += fmt::format(", {} {}", work.kernel->made_at_run_time ? "loaded by" : "from",
                        file_name(work.kernel->file));
  }
  return text;
}

void set_culprit(Finding& finding, const Running& running) {
  const state::Work& work = running.work();
  finding.kernel = kernel_name(work);
  if (work.kernel != nullptr) finding.module = work.kernel->file;
  finding.launch = launch_number(running);
  LaunchFacts facts{running.stream->device, running.stream->name(), work.shape.grid, work.shape.block,
                    work.shape.shared_bytes};
  finding.details.push_back({work.kind == WorkKind::kernel ? "launch" : "queued", describe_launch(running)});
  finding.stack = running.queued->stack;
  finding.stack_label = work.kind == WorkKind::kernel ? "launched at" : "queued at";
  if (running.node != nullptr) {
    facts.node = running.node_index + 1;
    facts.replay = running.queued->replay;
    finding.stack_label = "replayed at";
    if (work.stack != StackId::none) {
      finding.stack = work.stack;
      finding.stack_label = contains(work.call, "GraphAdd") ? "added at" : "captured at";
      finding.related.push_back({"replayed at", running.queued->stack});
    }
    if (running.node->edited_at != StackId::none)
      finding.related.push_back({"edited at", running.node->edited_at});
  }
  finding.configuration = std::move(facts);
}

void set_suspects(Finding& finding, const std::vector<Running>& running) {
  std::set<std::tuple<const state::Work*, const state::Kernel*, StackId>> listed;
  std::size_t left_out = 0;
  for (const Running& each : running) {
    const state::Work& work = each.work();
    if (listed.size() == kMostSuspects || !listed.emplace(each.queued, work.kernel, work.stack).second) {
      ++left_out;
      continue;
    }
    finding.suspects.push_back(
        {kernel_name(work), launch_number(each), fmt::format("{}, {}", name_of(work), describe_launch(each)),
         work.stack != StackId::none ? work.stack : each.queued->stack, each.stream->device});
  }
  if (left_out != 0) {
    finding.details.push_back(
        {"not listed",
         counted(left_out, "more suspect") +
             (listed.size() == kMostSuspects ? "" : ", each with the kernel and line of a listed one")});
  }
}

}  // namespace cudatrace::checks
