#include "log/assembly.h"

#include <algorithm>
#include <array>
#include <cctype>

#include <fmt/core.h>

#include "base/text.h"
#include "command.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using namespace report;

constexpr auto kCudaWords = std::to_array<std::string_view>({"cuda",
                                                             "cublas",
                                                             "cudnn",
                                                             "cufft",
                                                             "curand",
                                                             "cusolver",
                                                             "cusparse",
                                                             "cutensor",
                                                             "cutlass",
                                                             "nccl",
                                                             "nvrtc",
                                                             "nvjitlink",
                                                             "nvshmem",
                                                             "nvidia",
                                                             "ptx",
                                                             "device-side",
                                                             "gpu memory",
                                                             "device memory",
                                                             "outofmemory",
                                                             "out of memory",
                                                             "resource_exhausted",
                                                             "resourceexhausted"});

// "cuda:0" only says where a tensor is, as in an error about shapes or devices.
bool speaks_of_cuda(const report::ExceptionRecord& exception) {
  const std::string text = lower_case(" " + exception.name + " " + exception.text);
  return std::ranges::any_of(kCudaWords, [&](std::string_view word) {
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      const std::string_view before = std::string_view(text).substr(0, at);
      const std::size_t end = at + word.size();
      const bool starts_word =
          std::isalpha(static_cast<unsigned char>(before.back())) == 0 || before.ends_with("lib");
      const bool is_device = text[end] == ':' && std::isdigit(static_cast<unsigned char>(text[end + 1])) != 0;
      if (starts_word && !is_device) return true;
    }
    return false;
  });
}

// Equal for the copies of a record, however they are spaced. A finding's long stacks need not be read for it.
std::size_t identity_of(const ParsedLine& parsed, std::string_view line) {
  const auto* found = parsed.record ? std::get_if<FindingRecord>(&*parsed.record) : nullptr;
  std::string text = found == nullptr ? std::string(line)
                                      : fmt::format("{},{},{}", static_cast<std::uint32_t>(found->number),
                                                    parsed.stamp.time_ns, found->finding.summary);
  std::erase(text, ' ');
  return std::hash<std::string>()(text);
}

// A note of a wait's own kind says that the wait ended. The warning still stands: it did take that long.
void end_wait(Process& process, const Occurrence& ending) {
  const Finding& note = ending.record.finding;
  const auto wait = std::ranges::find_if(process.findings, [&](const Occurrence& each) {
    const Finding& finding = each.record.finding;
    return !each.is_over && each.time_ns <= ending.time_ns && finding.id == note.id &&
           (!note.launch || note.launch == finding.launch);
  });
  if (wait == process.findings.end()) return;
  wait->is_over = true;
  wait->record.finding.details.push_back({"later", note.summary});
}

}  // namespace

void Assembly::keep(const Arrival& at, ProcessRecord facts) {
  if (facts.schema > kSchema) {
    throw BadInput(
        fmt::format("{} has format {}, from cudatrace {}; this is cudatrace {}. Upgrade to read it",
                    printable(at.file), facts.schema, printable(facts.version), CUDATRACE_VERSION));
  }
  at.draft.has_start = true;
  at.process.file = at.file;
  at.process.facts = std::move(facts);
}

void Assembly::keep(const Arrival& at, FindingRecord record) {
  const std::vector<FindingNumber>& replaced = record.finding.supersedes;
  at.process.superseded.insert(replaced.begin(), replaced.end());
  if (record.finding.severity == Severity::note) return keep_note(at, std::move(record));
  at.draft.replaced_by_alarm.insert(replaced.begin(), replaced.end());
  at.process.findings.push_back({std::move(record), at.time_ns});
}

void Assembly::keep_note(const Arrival& at, FindingRecord record) {
  const Finding& finding = record.finding;
  // The report lists the error itself, as handled.
  if (std::ranges::any_of(finding.supersedes, [&](auto each) { return at.draft.handled.contains(each); }))
    return;
  if (std::string& note = job_.notes[likeness(record)]; note.empty()) {
    const std::string place = place_of(record);
    note = fmt::format("{}: {}{}", record.id_name(), finding.summary, place.empty() ? "" : ", at " + place);
  }
  if (!finding.supersedes.empty()) return;
  if (traits_of(finding.id).wait) {
    at.draft.ended_waits.push_back({std::move(record), at.time_ns});
  } else if (finding.call) {
    Occurrence& last = at.process.routine_failures[{finding.call->name, finding.call->code}];
    if (at.time_ns >= last.time_ns) last = {std::move(record), at.time_ns};
  }
}

void Assembly::keep(const Arrival& at, const CallRecord& call) const {
  if (visit_call_) visit_call_(at.process, at.time_ns, call);
}

template <typename Record>
void Assembly::keep(const Arrival& at, Record record) {
  Process& process = at.process;
  if constexpr (std::is_same_v<Record, RepeatsRecord>) {
    process.counts[record.finding] = std::max(process.counts[record.finding], record.count);
  } else if constexpr (std::is_same_v<Record, HandledRecord>) {
    at.draft.handled[record.finding] = std::move(record.how);
  } else if constexpr (std::is_same_v<Record, ExceptionRecord>) {
    process.exception_is_about_cuda = speaks_of_cuda(record);
    process.exception = std::move(record);
    process.exception_ns = at.time_ns;
  } else if constexpr (std::is_same_v<Record, DeviceRecord>) {
    process.devices.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, DriverRecord>) {
    process.driver = std::move(record);
  } else if constexpr (std::is_same_v<Record, RuntimeRecord>) {
    process.runtimes.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, AttributionRecord>) {
    process.attributions.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, LibraryRecord>) {
    process.libraries.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, PackageRecord>) {
    process.packages.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, ModuleRecord>) {
    process.modules.push_back(std::move(record));
  } else if constexpr (std::is_same_v<Record, MessageRecord>) {
    process.messages.push_back(std::move(record.text));
  } else if constexpr (std::is_same_v<Record, TotalsRecord>) {
    process.totals = std::move(record);
  } else if constexpr (std::is_same_v<Record, SummaryRecord>) {
    process.summary = record;
  }
}

void Assembly::add(ParsedLine parsed, std::string_view line, const std::string& file) {
  const Stamp& stamp = parsed.stamp;
  Draft& draft = drafts_[stamp.process];
  if (!draft.seen.insert(identity_of(parsed, line)).second) return;
  Record* record = parsed.record ? &*parsed.record : nullptr;
  if (const auto* lost = std::get_if<LostRecord>(record)) return add_loss(stamp.process, *lost);
  if (auto* run = std::get_if<RunRecord>(record)) return job_.runs.push_back(std::move(*run));
  if (std::get_if<CallRecord>(record) == nullptr) ++draft.records;
  if (record == nullptr) return;
  if (!draft.index) {
    draft.index = job_.processes.size();
    job_.processes.push_back({.index = *draft.index, .file = file, .pid = stamp.pid, .id = stamp.process});
  }
  const Arrival at{job_.processes[*draft.index], draft, stamp.time_ns, file};
  std::visit([&](auto& value) { keep(at, std::move(value)); }, *record);
}

void Assembly::add_loss(const std::string& process, const LostRecord& lost) {
  std::uint64_t& count = drafts_[process].lost;
  count = std::max(count, lost.count);
  if (lost.count > 0) job_.losses.reasons.insert(lost.reason);
}

void Assembly::settle(Process& process, Draft& draft) {
  std::ranges::stable_sort(process.findings, {}, &Occurrence::time_ns);
  std::ranges::stable_sort(draft.ended_waits, {}, &Occurrence::time_ns);
  for (const Occurrence& ending : draft.ended_waits) end_wait(process, ending);
  for (Occurrence& each : process.findings) {
    each.time_ns = process.wall_clock_ns(each.time_ns);
    const auto how = draft.handled.find(each.record.number);
    if (how != draft.handled.end() && !draft.replaced_by_alarm.contains(how->first))
      each.handled = how->second;
  }
  process.exception_ns = process.wall_clock_ns(process.exception_ns);
  if (process.summary) process.routine_failures.clear();
  const std::uint64_t written = process.summary ? process.summary->records : 0;
  const std::uint64_t missing = written >= draft.records ? written - draft.records + 1 : 0;
  draft.lost = std::max<std::uint64_t>({draft.lost, missing, draft.has_start ? 0U : 1U});
}

Job Assembly::finish() {
  // `run` counts what its processes lost, and they may have said so too.
  std::uint64_t by_processes = 0;
  std::uint64_t by_runs = 0;
  for (auto& [id, draft] : drafts_) {
    if (draft.index) settle(job_.processes[*draft.index], draft);
    (draft.index ? by_processes : by_runs) += std::min<std::uint64_t>(draft.lost, UINT32_MAX);
  }
  job_.losses.records = std::max(by_processes, by_runs);
  return std::move(job_);
}

}  // namespace cudatrace::tools
