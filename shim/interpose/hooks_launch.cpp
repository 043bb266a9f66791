// Hooks on kernel launches, copies and memsets.
#include <algorithm>

#include <driver_types.h>

#include "driver/errors.h"
#include "driver/scopes.h"
#include "evidence/records.h"
#include "instrument/graph_reader.h"
#include "interpose/dispatch.h"
#include "interpose/queueing.h"
#include "report/trace.h"
#include "state/captures.h"
#include "state/context.h"
#include "state/events.h"
#include "state/ledger.h"

namespace cudatrace::interpose {
namespace {

struct Launch {
  CUfunction function = nullptr;
  LaunchShape shape;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  std::span<const CUlaunchAttribute> attributes;
};

constexpr CUlaunchAttribute kCooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};

// cuLaunchCooperativeKernel is the same, less the last argument.
template <bool kHasExtra>
[[gnu::hot]] Launch read_plain(const Call& call) {
  const auto number = [&](std::size_t word) { return call.get<unsigned>(word); };
  return {call.get<CUfunction>(0),
          {{number(1), number(2), number(3)}, {number(4), number(5), number(6)}, number(7)},
          call.resolve(call.get<CUstream>(8)),
          call.get<void**>(9),
          kHasExtra ? call.get<void**>(10) : nullptr,
          {&kCooperative, kHasExtra ? 0U : 1U}};
}

[[gnu::hot]] Launch read_configured(const Call& call) {
  const auto* configuration = call.get<const CUlaunchConfig*>(0);
  const CUlaunchConfig given = configuration != nullptr ? *configuration : CUlaunchConfig{};
  return {call.get<CUfunction>(1),
          {{given.gridDimX, given.gridDimY, given.gridDimZ},
           {given.blockDimX, given.blockDimY, given.blockDimZ},
           given.sharedMemBytes},
          call.resolve(given.hStream),
          call.get<void**>(2),
          call.get<void**>(3),
          {given.attrs, given.attrs != nullptr ? given.numAttrs : 0}};
}

template <Launch kRead(const Call&)>
[[gnu::hot]] void before_launch(Call& call) {
  const Launch launch = kRead(call);
  state::Thread::current().launching.store(launch.function, std::memory_order_relaxed);
  for (const CUlaunchAttribute& each : launch.attributes) {
    if (each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
      state::distrust_event(each.value.programmaticEvent.event);
    if (each.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
      state::distrust_event(each.value.launchCompletionEvent.event);
  }
  // If the launch returns its own fault, it will be too late to ask for the name.
  if (launches_block()) state::kernel_of(launch.function);
  begin_work(call, launch.stream);
}

template <Launch kRead(const Call&)>
[[gnu::hot]] void after_launch(Call& call) {
  count_launch(call);
  const Launch launch = kRead(call);
  const bool ran = call.ok() || (launches_block() && driver::find_fault(call.code()) != nullptr);
  const bool wanted = call.stream != nullptr || trace::enabled();
  state::Work work =
      ran && wanted ? instrument::kernel_work(launch.function, launch.shape, launch.parameters, launch.extra)
                    : state::Work{};
  for (const CUlaunchAttribute& each : launch.attributes) {
    work.overlaps |= each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                     each.value.programmaticStreamSerializationAllowed != 0;
    if (ran && wanted) work.add_attribute(instrument::record_of(each));
  }
  end_work(call, launch.stream, std::move(work), ran);
}

template <Launch kRead(const Call&)>
void describe_launch(const Call& call, evidence::Refusal& failure) {
  const Launch launch = kRead(call);
  failure.launch = {launch.shape, {}, call.launch};
  for (const CUlaunchAttribute& each : launch.attributes) {
    if (each.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    failure.launch->cluster = {each.value.clusterDim.x, each.value.clusterDim.y, each.value.clusterDim.z};
  }
  failure.set_function(launch.function);
}

// cudart refuses some launches without asking the driver.
void describe_runtime_launch(const Call& call, evidence::Refusal& failure) {
  const auto parameters = call.entry.parameters();
  if (!failure.launch) {
    failure.launch = {.shape = {call.get<Dimensions>(parameters[1].word),
                                call.get<Dimensions>(parameters[2].word),
                                call.get<unsigned>(parameters[4].word)}};
  }
  // nvcc 13 passes the driver's handle, where the public function takes the host's stub.
  call.entry.name[0] == '_' ? failure.set_function(call.get<CUfunction>(0))
                            : failure.set_host_function(call.get<const void*>(0));
}

void describe_runtime_configured(const Call& call, evidence::Refusal& failure) {
  const auto* given = call.get<const cudaLaunchConfig_t*>(0);
  if (!failure.launch && given != nullptr) {
    failure.launch = {.shape = {{given->gridDim.x, given->gridDim.y, given->gridDim.z},
                                {given->blockDim.x, given->blockDim.y, given->blockDim.z},
                                static_cast<unsigned>(given->dynamicSmemBytes)}};
  }
  failure.set_host_function(call.get<const void*>(1));
}

void before_work(Call& call) { begin_work(call, call.stream_handle()); }

// The launches of CUDA 3, whose configuration was set beforehand.
void after_old_launch(Call& call) {
  count_launch(call);
  const state::Kernel* kernel = call.ok() ? state::kernel_of(call.get<CUfunction>(0)) : nullptr;
  end_work(call, call.stream_handle(), {.kind = WorkKind::kernel, .kernel = kernel}, launches_block());
}

void after_launch_on_many(Call& call) {
  count_launch(call);
  state::note_unknown_work();
}

bool is_harmless(std::uint64_t address, std::uint64_t bytes) {
  const explain::Placement where = evidence::place_address(address, state::next_tick());
  return where.kind == explain::Placement::Kind::host ||
         (where.kind == explain::Placement::Kind::inside && bytes <= where.block.end() - address);
}

void after_copy(Call& call) {
  CopyRange range;
  if (call.stream != nullptr) {
    range = {call.named({"dst", "dstDevice", "dstHost"}).value_or(0),
             call.named({"src", "srcDevice", "srcHost"}).value_or(0),
             call.named({"ByteCount", "size"}).value_or(0)};
  }
  // A copy to or from ordinary memory waits, and so is often the call that notices another's fault.
  const bool may_be_culprit = call.stream != nullptr && driver::find_fault(call.code()) != nullptr &&
                              !(range.bytes != 0 && is_harmless(range.destination, range.bytes) &&
                                is_harmless(range.source, range.bytes));
  end_work(call, call.stream_handle(), {.kind = WorkKind::copy, .copy = range}, may_be_culprit);
}

// It has ended when it returns. A marker after it would leave busy a stream that the program knows to be
// idle.
void after_copy_to_host(Call& call) {
  if (call.ok()) end_finished_work(call);
  after_copy(call);
}

// The size of an element is in the name: cuMemsetD32.
std::uint64_t memset_bytes(const Call& call) {
  constexpr std::size_t kBitsAt = std::string_view("cuMemsetD").size();
  return call.named({"N"}).value_or(0) * (std::atoi(call.entry.base + kBitsAt) / 8);
}

[[gnu::hot]] void after_memset(Call& call) {
  end_work(call, call.stream_handle(),
           {.kind = WorkKind::copy,
            .copy = {call.get<std::uint64_t>(0), 0, call.stream != nullptr ? memset_bytes(call) : 0, true}},
           launches_block());
}

void describe_memset(const Call& call, evidence::Refusal& failure) { failure.bytes = memset_bytes(call); }

bool in_plain_allocation(std::uint64_t address, std::uint64_t bytes, CUcontext context) {
  const auto block = state::allocation_at_or_below(address);
  return block && block->memory == Memory::device && block->context == context &&
         block->holds(address, bytes);
}

// Freeing a plain allocation waits for the GPU, so a copy that stays within such memory cannot fault.
// It needs no stack and no marker, and a training step has one for every six launches.
[[gnu::hot]] void begin_unless_safe(Call& call, const CopyRange& range) {
  CUcontext context = driver::current_context();
  if (!state::any_capture() && in_plain_allocation(range.destination, range.bytes, context) &&
      (range.source == range.destination || in_plain_allocation(range.source, range.bytes, context))) {
    return;
  }
  take_stack(call);
  before_work(call);
}

void before_linear_copy(Call& call) {
  begin_unless_safe(call, {call.get<CUdeviceptr>(0), call.get<CUdeviceptr>(1), call.get<std::size_t>(2)});
}

void before_byte_memset(Call& call) {
  begin_unless_safe(call, {call.get<CUdeviceptr>(0), call.get<CUdeviceptr>(0), call.get<std::size_t>(2)});
}

void after_wait(Call& call) { end_work(call, call.stream_handle(), {.kind = WorkKind::wait}); }

void after_memory_operation(Call& call) { end_work(call, call.stream_handle(), {.kind = WorkKind::copy}); }

constexpr std::uint8_t kWork = Hook::kStack | Hook::kFollowing;

template <Launch kRead(const Call&)>
constexpr Hook launching(std::string_view name) {
  return {name,  before_launch<kRead>, after_launch<kRead>, describe_launch<kRead>,
          kWork, state::Waiting::code};
}

constexpr Hook queueing(std::string_view name, void (*after)(Call&),
                        void (*describe)(const Call&, evidence::Refusal&) = nullptr) {
  return {name, before_work, after, describe, kWork, state::Waiting::gpu};
}

constexpr auto kHooks = std::to_array<Hook>({
    launching<read_plain<true>>("cuLaunchKernel"),
    launching<read_plain<false>>("cuLaunchCooperativeKernel"),
    launching<read_configured>("cuLaunchKernelEx"),
    queueing("cuLaunch", after_old_launch),
    queueing("cuLaunchGrid*", after_old_launch),
    {.name = "cuLaunchCooperativeKernelMultiDevice", .after = after_launch_on_many},
    {"cuMemcpyAsync", before_linear_copy, after_copy, nullptr, Hook::kFollowing, state::Waiting::gpu},
    {"cuMemcpyDtoDAsync", before_linear_copy, after_copy, nullptr, Hook::kFollowing, state::Waiting::gpu},
    {"cuMemsetD8Async", before_byte_memset, after_memset, describe_memset, Hook::kFollowing,
     state::Waiting::gpu},
    queueing("cuMemcpyDtoH", after_copy_to_host),
    queueing("cuMemcpy*", after_copy),
    queueing("cuFabricCpyBatchAsync", after_copy),
    queueing("cuMemBatchDecompressAsync", after_copy),
    queueing("cuMemset*", after_memset, describe_memset),
    queueing("cuStreamWriteValue*", after_memory_operation),
    queueing("cuStreamBatchMemOp", after_wait),
    queueing("cuStreamWaitValue*", after_wait),
    queueing("cuLaunchHostFunc", after_wait),
    queueing("cuStreamAddCallback", after_wait),
    queueing("cuWaitExternalSemaphoresAsync", after_wait),
    {.name = "cudaLaunchKernel", .describe = describe_runtime_launch},
    {.name = "cudaLaunchCooperativeKernel", .describe = describe_runtime_launch},
    {.name = "cudaLaunchKernelExC", .describe = describe_runtime_configured},
});

}  // namespace

std::span<const Hook> launch_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
