#include "log/flight_record.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/text.h"
#include "report/files.h"
#include "report/flight_file.h"

namespace cudatrace::tools {
namespace {

// The first `bytes` of the file, until the next call. A report orders a thousand ranks by their calls alone,
// which come first; a new buffer for each would leave the heap in pieces.
flight::File* load(const Process& process, std::size_t bytes) {
  static flight::File file;
  if (process.flight_path.empty()) return nullptr;
  return Input(process.flight_path).read_start(&file, bytes) ? &file : nullptr;
}

std::optional<flight::Header> header_of(Input& input) {
  flight::Header header{};
  const std::string_view bytes = input.peek(sizeof header);
  std::memcpy(&header, bytes.data(), bytes.size());
  return header.magic == flight::kMagic ? std::optional(header) : std::nullopt;
}

// Only its name counts: a log from elsewhere must not point at other files.
std::string beside_log(const Process& process) {
  const std::string path =
      process.file.substr(0, process.file.rfind('/') + 1) + std::string(file_name(process.facts.flight_file));
  for (const std::string& each : {path, path + ".gz"}) {
    if (examine(each).kind == FileKind::flight) return each;
  }
  return {};
}

template <std::size_t size>
std::string text_of(const std::array<char, size>& field) {
  return {field.data(), strnlen(field.data(), size)};
}

}  // namespace

std::optional<std::string> flight_owner(Input& input) {
  const auto header = header_of(input);
  return header ? std::optional(text_of(header->process)) : std::nullopt;
}

void find_flight_files(Job& job, const std::vector<FoundFile>& found) {
  std::map<std::string, std::string, std::less<>> paths;  // by process, and by name
  for (const FoundFile& file : found) {
    const std::string_view name = file_name(file.path);
    paths.emplace(name.substr(0, name.rfind(".gz")), file.path);
    paths.emplace(file.process, file.path);
  }
  for (Process& process : job.processes) {
    if (!process.flight_path.empty() || process.facts.flight_file.empty()) continue;
    process.flight_path = beside_log(process);
    for (const std::string& key : {process.id, process.facts.flight_file}) {
      const auto path = paths.find(key);
      if (process.flight_path.empty() && path != paths.end()) process.flight_path = path->second;
    }
  }
}

Spill read_spill(const std::string& path) {
  Input input(path);
  const auto header = header_of(input);
  if (!header) return {};
  Spill spill{text_of(header->process), {}, {header->lost, report::error_text(header->lost_error)}};
  if (header->spilled == 0) return spill;
  input.skip(sizeof(flight::File));
  while (const auto line = input.line(flight::kSpillBytes)) spill.lines.emplace_back(*line);
  // Its room was claimed, and the process killed before it had copied a byte.
  if (spill.lines.empty()) spill.lost.count = std::max<std::uint64_t>(spill.lost.count, 1);
  return spill;
}

std::vector<RecordedCall> last_calls(const Process& process) {
  flight::File* file = load(process, offsetof(flight::File, work));
  if (file == nullptr) return {};
  std::vector<flight::CallEntry> entries;
  for (const auto& lane : file->calls) {
    std::copy_if(lane.begin(), lane.end(), std::back_inserter(entries),
                 [](auto& entry) { return entry.state != 0; });
  }
  std::ranges::sort(entries, [](auto& a, auto& b) {
    return std::pair(a.time_ns, a.state) < std::pair(b.time_ns, b.state);
  });
  std::vector<RecordedCall> calls;
  for (const flight::CallEntry& entry : entries) {
    calls.push_back({process.wall_clock_ns(entry.time_ns), entry.thread, text_of(entry.name)});
    if (flight::is_over(entry.state)) calls.back().code = entry.code;
  }
  return calls;
}

std::vector<RecordedWork> unfinished_work(const Process& process) {
  flight::File* file = load(process, sizeof(flight::File));
  if (file == nullptr) return {};
  std::ranges::sort(file->work, [](auto& a, auto& b) { return a.state < b.state; });
  std::vector<RecordedWork> work;
  for (const flight::WorkEntry& entry : file->work) {
    if (entry.state == 0 || flight::is_over(entry.state)) continue;
    work.push_back({entry.launch, text_of(entry.name), entry.device, entry.stream, text_of(entry.place)});
    const auto line = process.source_places.find(work.back().place);
    if (line != process.source_places.end()) work.back().place = line->second;
  }
  return work;
}

}  // namespace cudatrace::tools
