#include "document/suspect_gpu.h"

#include <algorithm>

namespace cudatrace::tools {
namespace {

constexpr std::size_t kUuidShown = std::string_view("GPU-8932f937").size();

struct Fault {
  const Process* process;
  const Occurrence* occurrence;

  std::optional<int> ordinal() const {
    const report::FindingRecord& record = occurrence->record;
    if (const auto& launch = record.finding.configuration) return launch->device;
    const auto& suspects = record.suspects;
    const auto as_first = [&](const auto& each) { return each.device == suspects.front().device; };
    return !suspects.empty() && std::ranges::all_of(suspects, as_first) ? suspects.front().device
                                                                        : std::nullopt;
  }

  // Empty if the log does not tell. Ordinals will not do: they change with CUDA_VISIBLE_DEVICES.
  std::string uuid() const {
    const auto& devices = process->devices;
    if (devices.size() == 1) return devices.front().uuid;
    const auto device = std::ranges::find(devices, ordinal(), &report::DeviceRecord::ordinal);
    return device == devices.end() ? "" : device->uuid;
  }

  bool repeats(const Fault& other) const {
    return process->facts.rank == other.process->facts.rank &&
           likeness(occurrence->record) == likeness(other.occurrence->record);
  }
};

// A fault in a process that was alive at an earlier fault may only echo that one.
std::vector<Fault> first_fault_of_each_run(const Job& job) {
  std::vector<Fault> faults;
  for (const Process& process : job.processes) {
    for (const Occurrence& each : process.findings) {
      if (each.record.finding.id == FindingId::gpu_fault && process.stands(each))
        faults.push_back({&process, &each});
    }
  }
  std::ranges::stable_sort(faults, {}, [](const Fault& each) { return each.occurrence->time_ns; });
  std::vector<Fault> firsts;
  for (const Fault& each : faults) {
    if (firsts.empty() || each.process->wall_clock_ns(0) > firsts.back().occurrence->time_ns)
      firsts.push_back(each);
  }
  return firsts;
}

// A log lists the GPUs that its process could see, not those that it used.
bool works_elsewhere(const Process& process, const std::string& uuid, const std::vector<Fault>& faults) {
  if (process.devices.empty()) return false;
  if (std::ranges::count(process.devices, uuid, &report::DeviceRecord::uuid) == 0) return true;
  const auto has_its_rank = [&](const Fault& each) { return each.process->facts.rank == process.facts.rank; };
  return process.devices.size() > 1 && process.facts.rank && std::ranges::none_of(faults, has_its_rank);
}

}  // namespace

std::optional<SuspectGpu> suspect_gpu(const Job& job) {
  std::vector<Fault> faults = first_fault_of_each_run(job);
  std::erase_if(faults, [](const Fault& each) { return each.uuid().empty(); });
  if (faults.empty()) return std::nullopt;
  const std::string uuid = faults.front().uuid();
  if (std::ranges::any_of(faults, [&](const Fault& each) { return each.uuid() != uuid; }) ||
      std::ranges::all_of(faults, [&](const Fault& each) { return each.repeats(faults.front()); }) ||
      std::ranges::none_of(job.processes,
                           [&](const Process& each) { return works_elsewhere(each, uuid, faults); })) {
    return std::nullopt;
  }
  SuspectGpu suspect{.uuid = uuid.substr(0, kUuidShown)};
  for (const Fault& each : faults) suspect.processes.push_back(each.process);
  return suspect;
}

}  // namespace cudatrace::tools
