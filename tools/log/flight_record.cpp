#include "log/flight_record.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>

#include "base/text.h"
#include "report/files.h"
#include "report/flight_file.h"

namespace cudatrace::tools {
namespace {

// The first `bytes` of the file. A report orders a thousand ranks by their calls alone, which come first.
std::unique_ptr<flight::File> load(const Process& process, std::size_t bytes) {
  if (process.facts.flight_file.empty()) return nullptr;
  // Only its name counts: a log from elsewhere must not point at other files.
  const std::string folder = process.file.substr(0, process.file.rfind('/') + 1);
  const auto content = report::read_file(folder + std::string(file_name(process.facts.flight_file)), bytes);
  if (!content || content->size() != bytes) return nullptr;
  auto file = std::make_unique_for_overwrite<flight::File>();
  std::memcpy(file.get(), content->data(), bytes);
  return file->magic == flight::kMagic ? std::move(file) : nullptr;
}

template <std::size_t size>
std::string text_of(const std::array<char, size>& field) {
  return {field.data(), strnlen(field.data(), size)};
}

}  // namespace

std::vector<RecordedCall> last_calls(const Process& process) {
  const auto file = load(process, offsetof(flight::File, work));
  if (!file) return {};
  std::vector<flight::CallEntry> entries;
  for (const auto& lane : file->calls) {
    std::copy_if(lane.begin(), lane.end(), std::back_inserter(entries),
                 [](auto& entry) { return entry.state != 0; });
  }
  std::sort(entries.begin(), entries.end(),
            [](auto& a, auto& b) { return std::pair(a.time_ns, a.state) < std::pair(b.time_ns, b.state); });
  std::vector<RecordedCall> calls;
  for (const flight::CallEntry& entry : entries) {
    calls.push_back({process.wall_clock_ns(entry.time_ns), entry.thread, text_of(entry.name)});
    if (flight::is_over(entry.state)) calls.back().code = entry.code;
  }
  return calls;
}

std::vector<RecordedWork> unfinished_work(const Process& process) {
  const auto file = load(process, sizeof(flight::File));
  if (!file) return {};
  std::sort(file->work.begin(), file->work.end(), [](auto& a, auto& b) { return a.state < b.state; });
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
