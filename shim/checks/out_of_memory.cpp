#include "checks/out_of_memory.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <unistd.h>

#include "base/poll.h"
#include "base/text.h"
#include "checks/placement.h"
#include "driver/scopes.h"
#include "machine/gpu_processes.h"
#include "report/report.h"
#include "state/ledger.h"
#include "state/startup.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

constexpr std::size_t kMostHolders = 3;
constexpr std::size_t kMostProcesses = 4;
constexpr std::size_t kMostRemembered = 1024;

// What was true at the moment of the failure. An allocator is about to free its cache.
struct Shortage {
  Failure failure;
  std::vector<Related> earlier;
  int device = 0;
  bool pinned = false;
  std::size_t free = 0;
  std::size_t total = 0;  // 0 if there is no context to ask
  std::vector<state::Holder> holders;

  std::uint64_t works = 0;  // of the thread
  Clock::time_point time;
  FindingNumber number = FindingNumber::none;
  bool shown = false;

  std::uint64_t held() const {
    std::uint64_t bytes = 0;
    for (const state::Holder& holder : holders) bytes += holder.bytes;
    return bytes;
  }
  std::string request() const { return failure.bytes ? format_bytes(*failure.bytes) : "memory"; }
};

struct Shortages {
  std::mutex mutex;
  std::map<int, Shortage> by_thread;       // each thread's last
  std::map<StackId, FindingNumber> shown;  // errors that stand
};

constinit PerProcess<Shortages> shortages;

// Returns how much the other processes hold.
std::uint64_t list_other_processes(const Shortage& shortage, Finding& finding) {
  const state::Startup* startup = state::startup();
  if (startup == nullptr || static_cast<std::size_t>(shortage.device) >= startup->devices.size()) return 0;
  auto processes = machine::gpu_processes(startup->devices[shortage.device].uuid);
  // In a container the list has the host's numbers, so this process is in it under another.
  const bool told_apart =
      std::erase_if(processes, [](const auto& each) { return each.pid == getpid(); }) != 0;
  const bool may_be_listed = !told_apart && shortage.total != 0;
  if (may_be_listed && processes.size() == 1) return 0;
  std::ranges::sort(processes, std::greater(), &machine::GpuProcess::bytes);
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < processes.size(); ++i) {
    bytes += processes[i].bytes;
    if (i >= kMostProcesses) continue;
    const std::string& name = processes[i].name;
    finding.details.push_back(
        {"processes", fmt::format("process {}{} holds {}", processes[i].pid,
                                  name.empty() ? "" : " (" + name + ")", format_bytes(processes[i].bytes))});
  }
  if (may_be_listed && bytes != 0)
    finding.details.push_back({"processes", "one of these may be this process"});
  return may_be_listed ? bytes - std::min(bytes, shortage.held()) : bytes;
}

std::string advice(const Shortage& shortage, std::uint64_t others) {
  const std::string place = stack::place(shortage.failure.stack);
  if (shortage.pinned)
    return fmt::format("Pin less host memory at {}, or raise the container's memory limit.", place);
  if (shortage.total != 0 && shortage.failure.bytes > shortage.total) {
    return fmt::format("Check the size computed at {}: it is more than the whole GPU has.", place);
  }
  if (others > shortage.held()) {
    return fmt::format(
        "Other processes hold most of GPU {}, so stop them or choose another with CUDA_VISIBLE_DEVICES.",
        shortage.device);
  }
  if (shortage.holders.empty()) return "Check with nvidia-smi what else is using the GPU.";
  const std::string largest = stack::place(shortage.holders.front().stack);
  if (shortage.failure.by_nvidia_library()) {
    return fmt::format(
        "Leave room for {}, which cannot use the memory held at {}: empty that cache or cap its size.",
        file_name(shortage.failure.caller), largest);
  }
  if (contains(shortage.failure.caller, "libc10_cuda")) {
    return "Use a smaller batch or, if PyTorch says that much is reserved but unallocated, set "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  return fmt::format("Free or shrink the memory held at {}, or ask for less at {}.", largest, place);
}

Finding explain(const Shortage& shortage) {
  const Failure& failure = shortage.failure;
  std::string summary = fmt::format("{} could not get {} ", failure.describe_call(), shortage.request());
  summary += shortage.pinned ? "of pinned host memory" : "on " + state::describe_device(shortage.device);
  if (shortage.total != 0) {
    summary += fmt::format(": {} of {} are free", format_bytes(shortage.free), format_bytes(shortage.total));
  }
  summary += fmt::format(", and this process holds {}", format_bytes(shortage.held()));

  Finding finding = failure.finding(FindingId::out_of_memory, std::move(summary), "");
  finding.fix = advice(shortage, shortage.pinned ? 0 : list_other_processes(shortage, finding));
  finding.related = shortage.earlier;
  for (std::size_t i = 0; i < std::min(kMostHolders, shortage.holders.size()); ++i) {
    const state::Holder& holder = shortage.holders[i];
    finding.related.push_back(
        {"held at", holder.stack,
         fmt::format("{} in {}", format_bytes(holder.bytes), counted(holder.count, "allocation"))});
  }
  return finding;
}

// The caller holds the lock.
void show(Shortage& shortage) {
  shortage.shown = true;
  Finding finding = explain(shortage);
  if (shortage.number != FindingNumber::none) finding.supersedes = {shortage.number};
  finding.repeat_key = std::to_string(static_cast<std::uint32_t>(finding.stack));
  shortage.number = report::publish(finding);
  if (shortages->shown.size() >= kMostRemembered) shortages->shown.clear();
  shortages->shown[finding.stack] = shortage.number;
}

Finding note_on(const Shortage& shortage, std::string_view outcome) {
  Finding note = shortage.failure.finding(
      FindingId::out_of_memory,
      fmt::format("{} could not get {}, {}", shortage.failure.call.name, shortage.request(), outcome),
      "Nothing needs fixing, unless this happens so often that it slows the program.");
  note.severity = Severity::note;
  return note;
}

Shortage measure(const Failure& failure, const std::vector<Related>& earlier) {
  Shortage shortage{failure, earlier, failure.ordinal.value_or(state::current_device()),
                    failure.named("Host")};
  if (!shortage.pinned && driver::current_context() != nullptr &&
      shortage.device == state::current_device()) {
    const driver::RelaxedCapture relaxed;
    CT_DRIVER(cuMemGetInfo)(&shortage.free, &shortage.total);
  }
  shortage.holders = state::holders(shortage.pinned ? std::nullopt : std::optional(shortage.device));
  shortage.works = state::Thread::current().works;
  shortage.time = Clock::now();
  return shortage;
}

}  // namespace

bool report_out_of_memory(const Failure& failure, const std::vector<Related>& earlier) {
  if (failure.code != CUDA_ERROR_OUT_OF_MEMORY || failure.driver_name == "cuInit") return false;
  const int thread = state::Thread::current().id;
  {
    const std::lock_guard lock(shortages->mutex);
    if (const auto known = shortages->shown.find(failure.stack); known != shortages->shown.end()) {
      report::count_repeat(known->second);
      return true;
    }
  }
  Shortage shortage = measure(failure, earlier);
  // These free their cache, or ask for less, and try again. They raise an exception rather than
  // abort, so there is time to wait for the outcome.
  const bool patient = by_caching_allocator(failure.stack);

  const std::lock_guard lock(shortages->mutex);
  if (shortages->by_thread.size() >= kMostRemembered) shortages->by_thread.clear();
  const auto [entry, first] = shortages->by_thread.try_emplace(thread);
  Shortage& last = entry->second;
  const bool waiting = !first && !last.shown;
  const bool failed_again = waiting && last.failure.bytes == failure.bytes;
  if (failed_again) shortage.number = last.number;
  if (waiting && !failed_again && last.failure.stack != failure.stack) show(last);
  last = std::move(shortage);
  if (patient && !failed_again) {
    last.number = report::publish(note_on(last, "and its allocator may try again"));
  } else {
    show(last);
  }
  return true;
}

void allocation_succeeded(std::uint64_t bytes, StackId stack) {
  const state::Thread& thread = state::Thread::current();
  const std::lock_guard lock(shortages->mutex);
  const auto found = shortages->by_thread.find(thread.id);
  if (found == shortages->by_thread.end()) return;
  const Shortage& last = found->second;
  // An allocator that is known to retry may settle for less, by another path.
  const bool same_request = last.failure.bytes == bytes || last.failure.driver_stack == stack || !last.shown;
  if (!same_request || last.works != thread.works) return;

  Finding note = note_on(last, fmt::format("but a retry got {}", format_bytes(bytes)));
  note.supersedes = {last.number};
  if (last.shown) {
    shortages->shown.erase(last.failure.stack);
    note.repeat_key = std::to_string(static_cast<std::uint32_t>(last.number));
    report::publish_update(note);
  } else {
    report::publish(note);
  }
  shortages->by_thread.erase(found);
}

void report_unretried_allocations(double seconds) {
  const std::lock_guard lock(shortages->mutex);
  for (auto& [thread, shortage] : shortages->by_thread) {
    if (!shortage.shown && Clock::now() - shortage.time >= Seconds(seconds)) show(shortage);
  }
}

}  // namespace cudatrace::checks
