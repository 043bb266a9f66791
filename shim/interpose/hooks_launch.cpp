// Hooks on kernel launches, copies and memsets.
#include "driver/errors.h"
#include "driver/scopes.h"
#include "evidence/records.h"
#include "interpose/dispatch.h"
#include "interpose/hook.h"
#include "interpose/queueing.h"
#include "report/trace.h"
#include "state/captures.h"
#include "state/context.h"
#include "state/events.h"
#include "state/kernel_work.h"
#include "state/ledger.h"
#include "state/library_call.h"
#include "state/objects.h"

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

// Of the two calls, the one without `extra` is the cooperative one.
[[gnu::always_inline]] inline Launch read(view::Launch given) {
  return {given.function(),
          {{given.gridDimX(), given.gridDimY(), given.gridDimZ()},
           {given.blockDimX(), given.blockDimY(), given.blockDimZ()},
           given.sharedMemBytes()},
          given.call.resolve(given.stream()),
          given.parameters(),
          given.extra(),
          {&kCooperative, given.has_extra() ? 0U : 1U}};
}

[[gnu::always_inline]] inline Launch read(view::ConfiguredLaunch launch) {
  const CUlaunchConfig given = launch.config() != nullptr ? *launch.config() : CUlaunchConfig{};
  return {launch.function(),
          {{given.gridDimX, given.gridDimY, given.gridDimZ},
           {given.blockDimX, given.blockDimY, given.blockDimZ},
           given.sharedMemBytes},
          launch.call.resolve(given.hStream),
          launch.parameters(),
          launch.extra(),
          {given.attrs, given.attrs != nullptr ? given.numAttrs : 0}};
}

template <typename Calls>
[[gnu::hot]] void before_launch(Call& call, Calls given) {
  const Launch launch = read(given);
  state::Thread::current().launching.store(launch.function, std::memory_order_relaxed);
  for (const CUlaunchAttribute& each : launch.attributes) {
    if (each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
      state::distrust_event(each.value.programmaticEvent.event);
    if (each.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
      state::distrust_event(each.value.launchCompletionEvent.event);
  }
  // If the launch returns its own fault, it will be too late to ask for the name.
  if (launches_block() && !state::has_ended(driver::Object::kernel, launch.function))
    state::kernel_of(launch.function);
  begin_work(call, launch.stream);
  if (call.stream != nullptr) state::prefetch_for_arguments(launch.function);
}

template <typename Calls>
[[gnu::hot]] void after_launch(Call& call, Calls given) {
  count_launch(call);
  const Launch launch = read(given);
  const bool ran = call.ok() || (launches_block() && driver::find_fault(call.code()) != nullptr);
  const bool wanted = call.stream != nullptr || trace::enabled();
  state::Work work = ran && wanted
                         ? state::kernel_work(launch.function, launch.shape, launch.parameters, launch.extra)
                         : state::Work{.kind = WorkKind::kernel};
  for (const CUlaunchAttribute& each : launch.attributes) {
    work.overlaps |= each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                     each.value.programmaticStreamSerializationAllowed != 0;
    if (ran && wanted) work.add_attribute(state::record_of(each));
  }
  if (ran && wanted && state::inside_library()) state::attach(work, state::record_library_call());
  end_work(call, launch.stream, std::move(work), ran);
}

template <typename Calls>
void describe_launch(const Call& call, Calls given, evidence::Refusal& failure) {
  const Launch launch = read(given);
  failure.launch = {launch.shape, {}, call.launch};
  for (const CUlaunchAttribute& each : launch.attributes) {
    if (each.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    failure.launch->cluster = {each.value.clusterDim.x, each.value.clusterDim.y, each.value.clusterDim.z};
  }
  failure.set_function(launch.function);
}

// cudart refuses some launches without asking the driver.
void describe_runtime_launch(const Call& /*call*/, view::RuntimeLaunch given, evidence::Refusal& failure) {
  if (!failure.launch)
    failure.launch = {.shape = {given.grid(), given.block(), static_cast<unsigned>(given.shared_bytes())}};
  // nvcc 13 passes the driver's handle, where the public function takes the host's stub.
  given.has_kernel() ? failure.set_function(given.kernel()) : failure.set_host_function(given.function());
}

void describe_runtime_configured(const Call& /*call*/, view::RuntimeConfiguredLaunch launch,
                                 evidence::Refusal& failure) {
  const cudaLaunchConfig_t* given = launch.config();
  if (!failure.launch && given != nullptr) {
    failure.launch = {.shape = {{given->gridDim.x, given->gridDim.y, given->gridDim.z},
                                {given->blockDim.x, given->blockDim.y, given->blockDim.z},
                                static_cast<unsigned>(given->dynamicSmemBytes)}};
  }
  failure.set_host_function(launch.function());
}

void before_work(Call& call) { begin_work(call, call.stream_handle()); }

// The launches of CUDA 3, whose configuration was set beforehand.
void after_old_launch(Call& call, view::OldLaunch launch) {
  count_launch(call);
  state::Thread::current().launching = launch.function();
  const state::Kernel* kernel = call.ok() ? state::kernel_of(launch.function()) : nullptr;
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

void after_copy(Call& call, view::Copy copy) {
  const CopyRange range =
      call.stream != nullptr ? CopyRange{copy.to(), copy.from(), copy.bytes()} : CopyRange{};
  // A copy to or from ordinary memory waits, and so is often the call that notices another's fault.
  const bool may_be_culprit = call.stream != nullptr && driver::find_fault(call.code()) != nullptr &&
                              !(range.bytes != 0 && is_harmless(range.destination, range.bytes) &&
                                is_harmless(range.source, range.bytes));
  end_work(call, call.stream_handle(), {.kind = WorkKind::copy, .copy = range}, may_be_culprit);
}

// It has ended when it returns. A marker after it would leave busy a stream that the program knows to be
// idle.
void after_copy_to_host(Call& call, view::Copy copy) {
  if (call.ok() && copy.bytes() != 0) end_finished_work(call);
  after_copy(call, copy);
}

std::uint64_t bytes_of(view::Fill fill) {
  return fill.count() * (fill.has_byte() ? 1 : fill.has_half() ? 2 : 4);
}

[[gnu::hot]] void after_fill(Call& call, view::Fill fill) {
  end_work(
      call, call.stream_handle(),
      {.kind = WorkKind::copy, .copy = {fill.to(), 0, call.stream != nullptr ? bytes_of(fill) : 0, true}},
      launches_block());
}

void describe_fill(const Call& /*call*/, view::Fill fill, evidence::Refusal& failure) {
  failure.bytes = bytes_of(fill);
}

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

void before_linear_copy(Call& call, view::Copy copy) {
  begin_unless_safe(call, {copy.to(), copy.from(), copy.bytes()});
}

void before_byte_fill(Call& call, view::Fill fill) {
  begin_unless_safe(call, {fill.to(), fill.to(), fill.count()});
}

void after_wait(Call& call) { end_work(call, call.stream_handle(), {.kind = WorkKind::wait}); }

void after_memory_operation(Call& call) { end_work(call, call.stream_handle(), {.kind = WorkKind::copy}); }

constexpr std::uint8_t kWork = Hook::kStack | Hook::kFollowing;
constexpr auto kGpu = state::Waiting::gpu;

template <typename Calls>
constexpr Hook kLaunching = hook<Calls, &before_launch<Calls>, &after_launch<Calls>, &describe_launch<Calls>>(
    kWork | Hook::kHot, state::Waiting::code);

constexpr auto kHooks = std::to_array<Hook>({
    kLaunching<view::Launch>,
    kLaunching<view::ConfiguredLaunch>,
    hook<view::OldLaunch, before_work, after_old_launch>(kWork, kGpu),
    hook<view::LaunchOnMany, nullptr, after_launch_on_many>(),
    hook<view::CopyLinear, before_linear_copy, after_copy>(Hook::kFollowing | Hook::kHot, kGpu),
    hook<view::CopyToHost, before_work, after_copy_to_host>(kWork, kGpu),
    hook<view::CopyOther, before_work, after_copy>(kWork, kGpu),
    hook<view::FillBytes, before_byte_fill, after_fill, describe_fill>(Hook::kFollowing | Hook::kHot, kGpu),
    hook<view::FillOther, before_work, after_fill, describe_fill>(kWork, kGpu),
    hook<view::WriteValue, before_work, after_memory_operation>(kWork, kGpu),
    hook<view::Hold, before_work, after_wait>(kWork, kGpu),
    hook<view::RuntimeLaunch, nullptr, nullptr, describe_runtime_launch>(),
    hook<view::RuntimeConfiguredLaunch, nullptr, nullptr, describe_runtime_configured>(),
});

}  // namespace

std::span<const Hook> launch_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
