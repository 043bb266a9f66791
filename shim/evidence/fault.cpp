#include "evidence/fault.h"

#include <algorithm>
#include <map>

#include "attribution/finished_suspects.h"
#include "base/loaded.h"
#include "base/options.h"
#include "base/poll.h"
#include "base/text.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "evidence/device_code.h"
#include "evidence/operation.h"
#include "evidence/records.h"
#include "evidence/rivals.h"
#include "evidence/tensors.h"
#include "explain/values.h"
#include "stack/libraries.h"
#include "stack/memory.h"
#include "state/startup.h"
#include "state/unknown_work.h"

namespace cudatrace::evidence {
namespace {

using attribution::Running;
using Contexts = std::vector<std::shared_ptr<state::Context>>;
using Standing = explain::Candidate::Standing;
using Streams = std::vector<state::StreamView>;

// A graph without markers makes thousands of candidates. These bound what is done for each.
constexpr std::size_t kMostWithArguments = 512;
constexpr std::size_t kMostKernels = 32;
constexpr std::size_t kMostWithHistory = 8;
constexpr std::size_t kMostEarlier = 8;
constexpr std::size_t kMostBuffers = 128;
constexpr std::uint64_t kLargestBuffer = 32 << 20;
constexpr std::uint64_t kBufferBytes = 192 << 20;  // the rest of the budget is for code

Streams views_of(const Contexts& contexts) {
  auto streams = state::all_streams();
  std::erase_if(streams, [&](const auto& each) {
    return std::ranges::find(contexts, each->context) == contexts.end();
  });
  // Another thread may have queued the culprit, and not yet have recorded it.
  poll_until(Seconds(1), [&] {
    return std::ranges::all_of(streams, [](const auto& each) { return each->open_calls() == 0; });
  });
  Streams views;
  views.reserve(streams.size());
  for (const auto& stream : streams) views.push_back(stream->view());
  return views;
}

std::string doubt_about(const explain::Fault& fault, const Contexts& contexts, const Streams& streams) {
  if (options().attribution == Attribution::off)
    return "CUDATRACE_ATTRIBUTION is off, so launches are not followed";
  if (driver::find_fault(fault.code)->blame == driver::Blame::machine)
    return "this error can arise without any fault in the program";
  if (state::unknown_work_possible())
    return "the program may have called an entry point that cudatrace does not know, which may queue work";
  if (std::ranges::any_of(contexts, [](const auto& each) { return each->launches_from_device.load(); }))
    return "a kernel may have launched a graph, which cudatrace cannot see";
  if (std::ranges::any_of(loaded_files(), [](const LoadedFile& each) {
        return libraries::has(each.path, libraries::hides_launches);
      }))
    return "OptiX is loaded, and cudatrace may not see its launches";
  if (!std::ranges::all_of(streams, &state::StreamView::complete))
    return "a stream had work that cudatrace could not record";
  return fault.candidates.empty() ? "all the work that cudatrace saw had finished" : "";
}

std::string doubt_about(const Running& running) {
  if (const auto& plan = running.queued->graph; plan && !plan->doubt.empty()) return plan->doubt;
  const WorkKind kind = running.work().kind;
  return kind == WorkKind::opaque || kind == WorkKind::replay
             ? "cudatrace cannot see inside that part of the graph"
             : "";
}

class Gatherer {
 public:
  Gatherer(int code, const Contexts& contexts) : streams_(views_of(contexts)) {
    fault_.code = code;
    std::vector<Running> running = attribution::find_running(streams_);
    const bool only_kernels = driver::find_fault(code)->blame == driver::Blame::kernel;
    std::erase_if(running, [&](const Running& each) {
      return !each.work().can_fault() || (only_kernels && each.work().kind == WorkKind::copy);
    });
    const attribution::Finished finished = attribution::find_finished(code, streams_, running);
    std::erase_if(running, [](const Running& each) { return each.queued->start == state::Start::no; });
    add(running, Standing::running);
    add(finished.unproven, Standing::ended);
    add(finished.past_fence, Standing::past_fence);
    device_ = !work_.empty()      ? work_.front().stream->device
              : !contexts.empty() ? contexts.front()->device
                                  : 0;
    fault_.doubt = doubt_about(fault_, contexts, streams_);
  }

  bool has_candidates() const { return !work_.empty(); }

  GatheredFault finish() {
    fault_.gpu = state::describe_device(device_);
    fault_.attribution = options().attribution == Attribution::sync  ? "sync"
                         : options().attribution == Attribution::off ? "off"
                                                                     : "";
    fault_.readings = read_fault(fault_.code, device_);
    describe_device();
    place_access();
    for (std::size_t i = 0; i < std::min(work_.size(), kMostWithArguments); ++i) examine(i);
    read_code();
    read_buffers();
    look_up_places();
    add_operations(fault_);
    GatheredFault gathered{std::move(fault_)};
    if (options().snapshot.empty()) return gathered;
    for (const Running& each : work_) gathered.records.push_back(each.work());
    return gathered;
  }

 private:
  void add(const std::vector<Running>& found, Standing standing) {
    for (const Running& each : found) {
      work_.push_back(each);
      fault_.candidates.push_back({record_of(each), standing, doubt_about(each)});
    }
  }

  void describe_device() {
    const auto ask = [&](CUdevice_attribute attribute) {
      return driver::device_attribute(attribute, device_).value_or(0);
    };
    fault_.reads_host_memory = ask(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0;
    // Older GPUs keep their reserve behind the kernel's own.
    if (ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9)
      fault_.reserved_shared_bytes = ask(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  }

  // An object points at its vtable's first function, which follows an offset of 0 and the type's description.
  void place_access() {
    const auto touched = explain::touched_by(fault_.readings);
    if (!touched) return;
    fault_.address = place_in_tensor(touched->address);
    const auto file = loaded_file_at(reinterpret_cast<const void*>(touched->address));
    if (!file) return;
    const stack::Reader host(stack::Reader::Trust::may_vanish);
    for (std::uint64_t at = touched->address; at < touched->address + touched->within; at += sizeof(void*)) {
      if (host.get(at - 2 * sizeof(void*)) == 0 && file->holds(host.get<const void*>(at)))
        fault_.vtables.push_back(at);
    }
  }

  void examine(std::size_t index) {
    const Running& running = work_[index];
    explain::Candidate& candidate = fault_.candidates[index];
    add_arguments(candidate.work, running);
    if (const auto touched = explain::touched_by(fault_.readings))
      candidate.guarded = place_by_guard(touched->address, running.queued->began);
    candidate.runs = runs_of(running.work().kernel);
    candidate.alone = std::ranges::all_of(
        streams_, [&](const auto& each) { return &each == running.stream || each.unfinished.empty(); });
    if (index >= kMostWithHistory) return;
    const std::span finished(running.stream->finished);
    for (const state::Work& work : finished.last(std::min(finished.size(), kMostEarlier))) {
      const Running earlier{running.stream, &work};
      candidate.before.push_back(record_of(earlier));
      // An assertion may test only a flag, which the same line has computed just before.
      if (index == 0 && fault_.code == CUDA_ERROR_ASSERT) add_arguments(candidate.before.back(), earlier);
    }
    if (candidate.standing == Standing::running)
      candidate.rivals = find_rivals(running, candidate.work, work_, streams_);
    candidate.missing_suffix = check_suffix(running.work().kernel);
  }

  std::uint64_t runs_of(const state::Kernel* kernel) {
    if (runs_.empty()) runs_ = attribution::count_finished(streams_);
    return runs_[kernel];
  }

  std::optional<explain::Verdict> check_suffix(const state::Kernel* kernel) const {
    const bool deliberate = fault_.code == CUDA_ERROR_ASSERT || fault_.code == CUDA_ERROR_LAUNCH_FAILED ||
                            fault_.code == CUDA_ERROR_ILLEGAL_INSTRUCTION;
    const auto platform = state::platform_of(device_);
    if (!deliberate || kernel == nullptr || !kernel->module || !platform ||
        !contains(kernel->name, "cutlass"))
      return std::nullopt;
    auto mismatch = machine::explain_missing_suffix({.image = kernel->module->facts(),
                                                     .file = kernel->module->file(),
                                                     .caller = kernel->file,
                                                     .kernel = kernel->name},
                                                    *platform);
    return mismatch ? std::optional(verdict_of(std::move(*mismatch))) : std::nullopt;
  }

  void read_code() {
    std::vector<const state::Kernel*> kernels;
    for (const Running& each : work_) {
      const state::Kernel* kernel = each.work().kernel;
      if (kernel != nullptr && kernels.size() < kMostKernels && std::ranges::count(kernels, kernel) == 0)
        kernels.push_back(kernel);
    }
    const auto& warps = fault_.readings.warps;
    std::vector<explain::CodePlace> places(kernels.size());
    if (!warps.empty() && warps.front().instruction != 0)
      places = place_instruction(warps.front().instruction, memory_, kernels, device_);
    for (std::size_t k = 0; k < kernels.size(); ++k) {
      const explain::KernelFacts facts = kernel_facts(*kernels[k], device_);
      for (std::size_t i = 0; i < work_.size(); ++i) {
        if (work_[i].work().kernel != kernels[k]) continue;
        fault_.candidates[i].work.code.facts = facts;
        fault_.candidates[i].instruction = places[k];
      }
    }
  }

  // Indices are usually among the smaller buffers, so those are read first and the rest share what is left.
  void read_buffers() {
    if (fault_.code != CUDA_ERROR_ASSERT && !explain::touched_by(fault_.readings)) return;
    std::map<std::uint64_t, std::uint64_t> lengths;  // by address
    const auto want = [&](const explain::Work& work) {
      for (const explain::Pointer& each : work.pointers) {
        const explain::Placement& where = each.where;
        if (where.kind != explain::Placement::Kind::inside || work.kind != WorkKind::kernel ||
            lengths.size() >= kMostBuffers)
          continue;
        // Tensors of several sizes may have had this address.
        std::uint64_t& length = lengths[where.address];
        length = std::max(length, std::min(where.block.end() - where.address, kLargestBuffer));
      }
    };
    for (const explain::Candidate& each : fault_.candidates) want(each.work);
    for (const explain::Candidate& each : fault_.candidates) std::ranges::for_each(each.before, want);
    std::vector<std::pair<std::uint64_t, std::uint64_t>> wanted(lengths.begin(), lengths.end());
    std::ranges::stable_sort(wanted, {}, [](const auto& each) { return each.second; });
    std::uint64_t bytes_left = kBufferBytes;
    for (std::size_t left = wanted.size(); const auto& [address, length] : wanted) {
      explain::Bytes bytes(std::min(length, bytes_left / left--));
      bytes.resize(memory_.read(address, bytes));
      bytes_left -= bytes.size();
      if (!bytes.empty()) fault_.buffers.push_back({address, std::move(bytes)});
    }
  }

  void look_up_places() {
    Places places;
    places.add(fault_.address);
    for (explain::Candidate& each : fault_.candidates) {
      places.add(each.work).add(each.guarded);
      for (explain::Work& earlier : each.before) places.add(earlier);
      for (explain::Rival& rival : each.rivals)
        places.add(rival.work.queued).add(rival.freed).add(rival.shared.where);
    }
    places.look_up();
  }

  Streams streams_;
  std::vector<Running> work_;  // behind each candidate
  std::map<const state::Kernel*, std::uint64_t> runs_;
  int device_ = 0;
  GpuMemory memory_;
  explain::Fault fault_;
};

}  // namespace

std::optional<GatheredFault> gather_fault(int code, const Contexts& contexts, bool only_if_new) {
  Gatherer gatherer(code, contexts);
  if (only_if_new && !gatherer.has_candidates()) return std::nullopt;
  return gatherer.finish();
}

}  // namespace cudatrace::evidence
