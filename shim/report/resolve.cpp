// Turns a finding's stack ids into frames, and reads the user's line from its source file.
#include <algorithm>

#include "base/text.h"
#include "report/files.h"
#include "report/render.h"
#include "report/source_text.h"
#include "stack/model.h"
#include "stack/notebook.h"
#include "stack/python_gap.h"

namespace cudatrace::report {
namespace {

constexpr std::size_t kNoteFrames = 8;
constexpr std::size_t kLargestSource = 4 << 20;
// Far more than is shown, so that a report has the code that follows a long literal once that is masked.
constexpr std::size_t kLongestSourceLine = 4000;

std::string source_line(const Frame& frame) {
  if (frame.file.empty() || frame.line <= 0) return {};
  std::string source = read_file(from_start_directory(frame.file), kLargestSource);
  if (source.empty() && frame.python) source = stack::source_in_memory(frame.file);
  return clip(line_in(source, frame), kLongestSourceLine);
}

LoggedStack to_logged(std::vector<Frame> frames, bool is_note, std::string_view kernel = {}) {
  stack::disown_launch_wrapper(frames, kernel);
  const Frame* own = stack::own_frame(frames);
  const Frame* model = stack::model_frame(frames);
  std::vector<LoggedFrame> logged;
  for (const Frame& frame : frames) {
    const bool is_own = &frame == own;
    if (is_note && !is_own && logged.size() >= kNoteFrames) continue;
    const bool is_model = &frame == model;
    logged.push_back({frame, is_own, (is_own || is_model) && !is_note ? source_line(frame) : "", is_model});
  }
  return LoggedStack(std::move(logged));
}

std::vector<std::vector<Frame>> look_up(const std::vector<StackId>& ids, bool is_note) {
  std::vector<std::vector<Frame>> stacks(ids.size());
  if (std::ranges::all_of(ids, [](StackId id) { return id == StackId::none; })) return stacks;
  if (!is_note) return stack::resolve(ids);
  std::transform(ids.begin(), ids.end(), stacks.begin(),
                 [](StackId id) { return stack::resolve_symbols(id); });
  return stacks;
}

}  // namespace

LoggedStack with_source(std::vector<Frame> frames) { return to_logged(std::move(frames), false); }

FindingRecord resolve(const Finding& finding, bool briefly) {
  std::vector<StackId> ids = {finding.stack};
  for (const Related& related : finding.related) ids.push_back(related.stack);
  for (const Suspect& suspect : finding.suspects) ids.push_back(suspect.stack);
  const bool is_note = briefly || finding.severity == Severity::note;
  const auto stacks = look_up(ids, is_note);

  std::size_t next = 0;
  FindingRecord record{.finding = finding, .stack = to_logged(stacks.at(next++), is_note, finding.kernel)};
  std::vector<Frame> device_frames = finding.device_stack;
  stack::assign_owners(device_frames);
  record.device_stack = with_source(std::move(device_frames));
  if (std::string gap = stack::missing_python_frames(stacks); !gap.empty())
    record.finding.details.push_back({"python", std::move(gap)});
  for (const Related& related : finding.related) {
    record.related.push_back({related.role, related.text, to_logged(stacks.at(next++), is_note)});
  }
  for (const Suspect& suspect : finding.suspects) {
    record.suspects.push_back({suspect.kernel, suspect.launch, suspect.text,
                               to_logged(stacks.at(next++), is_note, suspect.kernel), suspect.device});
  }
  return record;
}

}  // namespace cudatrace::report
