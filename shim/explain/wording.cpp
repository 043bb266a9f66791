#include "explain/wording.h"

#include <set>
#include <tuple>

#include <fmt/core.h>

#include "base/text.h"
#include "driver/errors.h"
#include "explain/library_operands.h"
#include "explain/operation.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostSuspects = 256;

std::optional<std::uint64_t> launch_number(const Work& work) {
  return work.launch != 0 ? std::optional(work.launch) : std::nullopt;
}

std::string describe_kind(const Block& block) {
  constexpr std::array kNames = {"a device", "a pinned",         "a managed",
                                 "a pooled", "a virtual-memory", "an imported"};
  return fmt::format("{} allocation of {}", kNames.at(static_cast<std::size_t>(block.memory)),
                     block.guarded ? counted(block.bytes, "byte") : format_bytes(block.bytes));
}

}  // namespace

std::string format_dimensions(const Dimensions& size) {
  return fmt::format("{}x{}x{}", size[0], size[1], size[2]);
}

std::string format_integer(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? "-" + format_count(0 - bits) : format_count(bits);
}

std::string describe_shape(const LaunchShape& shape) {
  std::string text =
      fmt::format("grid {}, block {}", format_dimensions(shape.grid), format_dimensions(shape.block));
  if (shape.shared_bytes != 0)
    text += fmt::format(", {} of dynamic shared memory", format_bytes(shape.shared_bytes));
  return text;
}

bool is_identifier(std::string_view name) {
  return !name.empty() && (name[0] < '0' || name[0] > '9') &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

std::string bare_name(std::string_view demangled) {
  const std::string name = stack::short_name(demangled);
  return name.substr(0, name.find('<'));
}

std::string name_of(const Work& work) {
  if (!work.code.name.empty()) return stack::short_name(work.code.name);
  const std::string by = work.call.empty() ? "" : fmt::format(" ({})", work.call);
  switch (work.kind) {
    case WorkKind::copy:
      return fmt::format("a {}{}{}", work.copy.fills ? "memset" : "copy",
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

std::string describe_launch(const Work& work) {
  std::string text = work.launch != 0 ? fmt::format("#{} ", work.launch) : "";
  text += fmt::format("on {}, {}", work.gpu, work.stream);
  if (const auto& node = work.node)
    text += fmt::format(", node {} of {} in replay {} of a graph", node->number, node->count, node->replay);
  if (work.kind == WorkKind::kernel) text += ", " + describe_shape(work.shape);
  if (!work.code.file.empty())
    text +=
        fmt::format(", {} {}", work.code.made_at_run_time ? "loaded by" : "from", file_name(work.code.file));
  if (work.library) text += ", for " + work.library->name;
  return text;
}

std::string name_of(const Work& work, const Pointer& pointer) {
  if (work.kind == WorkKind::copy) return pointer.argument == 0 ? "its destination" : "its source";
  const std::string argument = fmt::format("argument {}", pointer.argument + 1);
  return pointer.offset ? fmt::format("the pointer at byte {} of {}", *pointer.offset, argument) : argument;
}

std::string describe_tensor(const Block& block) {
  const std::string size =
      block.bytes < 1024 || block.guarded ? format_count(block.bytes) + "-byte" : format_bytes(block.bytes);
  return block.rounded
             ? fmt::format("the tensor of at most {} made at {}", format_bytes(block.bytes), block.made.place)
             : fmt::format("the {} {} made at {}", size, block.array ? "array" : "tensor", block.made.place);
}

std::string name_with_tensor(const Work& work, const Pointer& pointer) {
  const Block& block = pointer.where.block;
  return block.tensor ? fmt::format("{} ({})", describe_tensor(block), name_of(work, pointer))
                      : name_of(work, pointer);
}

std::string describe(const Block& block) {
  if (block.tensor) return describe_tensor(block) + (block.freed ? " and freed at " + block.freed.place : "");
  if (block.freed) return fmt::format("{} that was freed at {}", describe_kind(block), block.freed.place);
  // The line that made the cache grow need not be the one that made this tensor.
  if (block.pool)
    return fmt::format("a block of {} in the framework's memory pool", format_bytes(block.bytes));
  return fmt::format("{} made at {}", describe_kind(block), block.made.place);
}

std::string describe(const Placement& where) {
  using enum Placement::Kind;
  if (where.kind == null) return "null";
  if (where.kind == host) return "ordinary host memory";
  if (where.kind == unknown) return "in no allocation that cudatrace has seen";
  if (where.kind == past_end) {
    return fmt::format("{} past the end of {}", counted(where.address - where.block.end(), "byte"),
                       describe(where.block));
  }
  return fmt::format("{} {}{}",
                     where.offset() == 0 ? "the start of" : counted(where.offset(), "byte") + " into",
                     describe(where.block), where.kind == reallocated ? ", and allocated again since" : "");
}

std::string describe_failure(const Failure& failure, const std::string& call) {
  if (failure.call.name.empty())
    return fmt::format("{} was refused: {}", call.empty() ? "a runtime call" : call,
                       failure.call.explanation);
  return fmt::format("{} failed with {} (error {})", call, failure.call.error, failure.call.code);
}

std::string describe_deed(const Fault& fault, const std::string& subject) {
  constexpr std::array kVerbs = {"read", "wrote to", "made an atomic access to", "accessed"};
  if (!fault.readings.assertions.empty())
    return fmt::format("{} failed the assertion `{}`", subject, fault.readings.assertions.front().text);
  if (fault.readings.pages.empty())
    return fmt::format("{} {}", subject, driver::find_fault(fault.code)->deed);
  return fmt::format("{} {} an illegal address", subject,
                     kVerbs.at(static_cast<std::size_t>(fault.readings.pages.front().kind)));
}

Cause because(const Fault& fault, const Work& work, Degree degree, std::string_view because,
              std::string fix) {
  return {.degree = degree,
          .summary = fmt::format("{}{} {}", describe_deed(fault, name_of(work)),
                                 degree == Degree::seen ? ":" : ", probably because", because),
          .fix = std::move(fix)};
}

std::string place_to_look(const Candidate& candidate) {
  for (const Frame& frame : candidate.instruction.frames) {
    if (frame.owner == Owner::user && frame.line > 0)
      return fmt::format("{}:{}", file_name(frame.file), frame.line);
  }
  return candidate.work.site().place;
}

void set_culprit(Finding& finding, const Work& work) {
  const bool kernel = work.kind == WorkKind::kernel;
  finding.kernel = work.code.name;
  finding.module = work.code.file;
  finding.launch = launch_number(work);
  if (work.library) finding.details.push_back({"for", with_arguments(*work.library)});
  finding.details.push_back({kernel ? "launch" : "queued", describe_launch(work)});
  finding.stack = work.site().stack;
  finding.stack_label = kernel ? "launched at" : "queued at";
  LaunchFacts facts{work.device, work.stream, work.shape.grid, work.shape.block, work.shape.shared_bytes};
  if (const auto& node = work.node) {
    facts.node = node->number;
    facts.replay = node->replay;
    finding.stack_label = !node->made ? "replayed at" : node->captured ? "captured at" : "added at";
    if (node->made) finding.related.push_back({"replayed at", work.queued.stack});
    if (node->edited) finding.related.push_back({"edited at", node->edited.stack});
  }
  finding.configuration = std::move(facts);
}

void set_suspects(Finding& finding, std::span<const Work* const> works) {
  std::set<std::tuple<std::uint64_t, std::string_view, StackId>> listed;
  for (const Work* work : works) {
    if (listed.size() == kMostSuspects) break;
    if (!listed.emplace(work->queue_place, work->code.name, work->site().stack).second) continue;
    finding.suspects.push_back(
        {work->code.name, launch_number(*work),
         fmt::format("{}, {}", with_operation(name_of(*work), work->operation), describe_launch(*work)),
         work->site().stack, work->device});
  }
  if (listed.size() == works.size()) return;
  finding.details.push_back(
      {"not listed",
       counted(works.size() - listed.size(), "more suspect") +
           (listed.size() == kMostSuspects ? "" : ", each with the kernel and line of a listed one")});
}

}  // namespace cudatrace::explain
