#include "log/work_places.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/text.h"
#include "log/flight_record.h"
#include "report/flight_file.h"
#include "stack/model.h"
#include "stack/symbolizer.h"

namespace cudatrace::tools {
namespace {

// The frame that "app+0x1a2b" stands for.
std::optional<Frame> frame_at(std::string_view place, const Process& process) {
  const std::size_t plus = place.rfind("+0x");
  // A place that fills its field may have lost digits.
  if (plus == std::string_view::npos || place.size() >= sizeof(flight::WorkEntry::place)) return std::nullopt;
  const auto is_named = [&](const auto& module) { return file_name(module.path) == place.substr(0, plus); };
  if (std::ranges::count_if(process.modules, is_named) != 1) return std::nullopt;
  const report::ModuleRecord& module = *std::ranges::find_if(process.modules, is_named);
  // Without a build id, a rebuilt file of the same name would give wrong lines.
  if (module.build_id.empty()) return std::nullopt;
  Frame frame{.module = module.path, .build_id = module.build_id};
  std::from_chars(place.begin() + plus + 3, place.end(), frame.offset, 16);
  return frame;
}

// The call may lie in NVIDIA's headers or in the wrapper that nvcc names as the kernel. Where that is all
// there is, as can be in a stripped file, its line would be the kernel's own and mislead.
std::string source_place(std::vector<Frame> inlined, std::string_view kernel) {
  stack::assign_owners(inlined);
  if (!kernel.empty() && stack::short_name(inlined.front().function) == kernel)
    inlined.front().owner = Owner::nvidia;
  const Frame* own = stack::own_frame(inlined);
  return own != nullptr && own->line > 0 ? stack::place(*own) : "";
}

// A note's native frames were logged without their lines.
void add_lines(report::LoggedStack& logged, const stack::Symbolizer& symbolizer) {
  std::vector<Frame> frames;
  for (const Frame& frame : logged.frames()) {
    const bool can_ask = frame.owner == Owner::user && frame.file.empty() && !frame.build_id.empty();
    const std::vector<Frame> inlined =
        can_ask ? symbolizer.expand(std::vector{frame}).front() : std::vector{frame};
    frames.insert(frames.end(), inlined.begin(), inlined.end());
  }
  if (std::ranges::none_of(frames, [](const Frame& each) { return !each.python && each.line > 0; })) return;
  logged = with_frames(logged, std::move(frames));
}

}  // namespace

report::LoggedStack with_frames(const report::LoggedStack& before, std::vector<Frame> frames) {
  // Names show which frames are a static cudart's, so the user's own frame may be another one now.
  stack::assign_owners(frames);
  const Frame* own = stack::own_frame(frames);
  const Frame* model = stack::model_frame(frames);
  const report::LoggedFrame* earlier = before.own_frame();
  const bool is_same =
      own != nullptr && earlier != nullptr && own->file == earlier->file && own->line == earlier->line;
  std::vector<report::LoggedFrame> logged;
  logged.reserve(frames.size());
  for (const Frame& frame : frames) {
    logged.push_back({frame, &frame == own, &frame == own && is_same ? earlier->source : ""});
    for (const report::LoggedFrame& old : before.frames()) {
      if (old.model && &frame == model) logged.back() = {frame, &frame == own, old.source, true};
    }
  }
  return report::LoggedStack(std::move(logged));
}

report::CallRecord CallPlaces::with_line(const Process& process, report::CallRecord call) {
  const std::optional<Frame> frame = frame_at(call.place, process);
  if (!frame) return call;
  const auto [line, is_new] = lines_.try_emplace({frame->build_id, frame->offset});
  if (is_new)
    line->second =
        source_place(stack::Symbolizer().expand(std::vector{*frame}).front(), stack::short_name(call.kernel));
  if (!line->second.empty()) call.place = line->second;
  return call;
}

std::size_t resolve_work_places(Job& job, const std::vector<std::string>& debug_folders) {
  struct Asker {
    Process* process;
    std::string place;
    std::string kernel;
  };
  std::vector<Asker> askers;
  std::vector<Frame> questions;
  const stack::Symbolizer symbolizer{.debug_folders = debug_folders, .limit = std::chrono::seconds(20)};
  std::map<std::string, report::LoggedStack> probable_stacks;  // by likeness: ranks crash alike
  for (Process& process : job.processes) {
    if (!process.findings.empty() && process.findings.back().is_probable) {
      report::FindingRecord& record = process.findings.back().record;
      const auto [known, is_new] = probable_stacks.try_emplace(likeness(record), record.stack);
      if (is_new) add_lines(known->second, symbolizer);
      record.stack = known->second;
    }
    if (process.summary || process.modules.empty()) continue;
    std::map<std::string, std::string> kernels;  // by place
    for (const RecordedWork& work : unfinished_work(process)) kernels.emplace(work.place, work.name);
    for (const auto& [place, kernel] : kernels) {
      const std::optional<Frame> frame = frame_at(place, process);
      if (!frame) continue;
      questions.push_back(*frame);
      askers.push_back({&process, place, kernel});
    }
  }
  const auto answers = symbolizer.expand(questions);
  std::size_t resolved = 0;
  for (std::size_t i = 0; i < askers.size(); ++i) {
    const Asker& asker = askers[i];
    std::string line = source_place(answers[i], asker.kernel);
    if (line.empty()) continue;
    asker.process->source_places[asker.place] = std::move(line);
    ++resolved;
  }
  return resolved;
}

}  // namespace cudatrace::tools
