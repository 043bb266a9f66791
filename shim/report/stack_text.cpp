#include "report/stack_text.h"

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "base/text.h"
#include "stack/model.h"

namespace cudatrace::report {
namespace {

// Enough to get past a static cudart's frames in a stripped program, where all count as the user's.
constexpr int kUserFrames = 8;
constexpr std::size_t kLongestSource = 120;

// "torch/nn/modules/sparse.py" for an installed file, otherwise just its name.
std::string_view short_path(std::string_view path) {
  constexpr std::string_view kPackages = "-packages/";
  const std::size_t found = path.rfind(kPackages);
  return found == std::string_view::npos ? file_name(path) : path.substr(found + kPackages.size());
}

// "libtorch_cuda" or "torch".
std::string home_of(const Frame& frame) {
  const std::string_view name = frame.python ? short_path(frame.file) : file_name(frame.module);
  if (name.empty() || (frame.python && (name.starts_with('<') || stack::is_generated(frame.file))))
    return "generated code";
  return std::string(name.substr(0, frame.python ? name.find('/') : name.find(".so")));
}

std::string describe_folded(std::span<const LoggedFrame> frames) {
  constexpr std::size_t kNamed = 3;
  std::vector<std::string> homes;
  for (const Frame& frame : frames) {
    std::string home = home_of(frame);
    if (std::find(homes.begin(), homes.end(), home) == homes.end()) homes.push_back(std::move(home));
  }
  const bool more = homes.size() > kNamed;
  homes.resize(std::min(homes.size(), kNamed));
  return fmt::format("… {} in {}{}", counted(frames.size(), "frame"), join(homes, ", "),
                     more ? " and more" : "");
}

bool names_callee(const Frame& frame) {
  return !frame.function.empty() && !contains(frame.function, "__device_stub_") &&
         !frame.function.starts_with("THPVariable_") && !stack::is_plumbing(frame);
}

std::vector<bool> choose_frames(std::span<const LoggedFrame> stack) {
  std::vector<bool> shown(stack.size());
  bool seen_caller = false;
  // The model's line says more than the frames on either side of it.
  const bool has_model = std::ranges::any_of(stack, &LoggedFrame::model);
  bool seen_python = has_model;
  int user_frames = 0;
  for (std::size_t i = 0; i < stack.size(); ++i) {
    const LoggedFrame& frame = stack[i];
    const bool is_caller = !seen_caller && (frame.owner == Owner::user || frame.owner == Owner::framework);
    const bool is_user = frame.owner == Owner::user && ++user_frames <= kUserFrames;
    const bool is_telling = frame.python && !stack::is_plumbing(frame);
    shown[i] = frame.own || frame.model || is_caller || is_user || (is_telling && !seen_python);
    // The frame inside these names what they called: cublasCreate, or a layer's forward.
    if ((is_caller || (frame.own && !has_model)) && i > 0 && names_callee(stack[i - 1])) shown[i - 1] = true;
    seen_caller |= is_caller;
    seen_python |= frame.python;
  }
  if (!seen_caller) std::fill_n(shown.begin(), std::min<std::size_t>(shown.size(), kUserFrames), true);
  return shown;
}

StackLine line_of(const LoggedFrame& frame) {
  if (frame.source.empty()) return {describe(frame), frame.own};
  return {fmt::format("{:<32}   {}", describe(frame), clip(frame.source, kLongestSource)), frame.own};
}

}  // namespace

std::string describe(const LoggedFrame& frame) {
  if (frame.python) return fmt::format("{}:{} in {}", short_path(frame.file), frame.line, frame.function);
  // Nobody could find a generated file by its name alone.
  const std::string_view file = stack::is_generated(frame.file) ? frame.file : file_name(frame.file);
  const std::string where = frame.file.empty()
                                ? fmt::format("{}+{:#x}", file_name(frame.module), frame.offset)
                                : fmt::format("{}:{}", file, frame.line);
  return frame.function.empty() ? where : fmt::format("{}   {}", stack::short_name(frame.function), where);
}

std::vector<StackLine> fold(const LoggedStack& logged) {
  const auto stack = logged.frames();
  const std::vector<bool> shown = choose_frames(stack);
  std::vector<StackLine> lines;
  // The first frame that no line covers yet. The insides of CUDA, above the first one shown, get none.
  std::size_t next = std::find(shown.begin(), shown.end(), true) - shown.begin();
  for (std::size_t i = 0; i < stack.size(); ++i) {
    if (!shown[i]) continue;
    if (i - next == 1 && !stack::is_plumbing(stack[next])) {
      lines.push_back(line_of(stack[next]));
    } else if (i > next) {
      lines.push_back({describe_folded(stack.subspan(next, i - next))});
    }
    lines.push_back(line_of(stack[i]));
    next = i + 1;
  }
  // Start-up code, below the last frame shown, is not worth a line; more of the user's frames are.
  const auto rest = stack.subspan(next);
  if (std::ranges::any_of(rest, [](const Frame& frame) { return frame.owner == Owner::user; })) {
    lines.push_back({describe_folded(rest)});
  }
  return lines;
}

std::vector<StackLine> list_frames(const LoggedStack& stack) {
  constexpr std::size_t kInnermost = 3;
  std::vector<StackLine> lines;
  for (const LoggedFrame& frame : stack.frames()) {
    if (lines.size() < kInnermost || frame.own) lines.push_back({line_of(frame).text});
  }
  return lines;
}

std::vector<StackLine> fold_briefly(const LoggedStack& stack) {
  std::vector<StackLine> lines;
  for (const LoggedFrame& frame : stack.frames()) {
    // Only the cause's frame is marked, so that the eye finds one line.
    if (frame.own || frame.model) lines.push_back({line_of(frame).text});
  }
  return lines;
}

}  // namespace cudatrace::report
