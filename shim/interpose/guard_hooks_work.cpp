// The guard's hooks on launches, copies, waits and streams.
#include "driver/scopes.h"
#include "instrument/executables.h"
#include "instrument/guard_blocks.h"
#include "instrument/guard_canaries.h"
#include "instrument/guard_work.h"
#include "interpose/guard_hooks.h"
#include "state/captures.h"
#include "state/kernel_work.h"
#include "state/objects.h"
#include "state/peers.h"

namespace cudatrace::interpose {
namespace {

namespace guard = instrument::guard;

struct Begun : Memo {
  state::Tick began = state::next_tick();
};

struct Queued : Begun {
  CUstream stream = nullptr;
  state::Work work;
};

// Captured work does not run now.
void before_work(Call& call, CUstream stream, auto describe) {
  if (!state::is_capturing(stream)) {
    auto& queued = call.keep<Queued>();
    queued.stream = stream;
    queued.work = describe();
    queued.work.stack = call.stack;
    guard::before_work(queued.work);
  }
  plain_before(call);
}

// The plain step goes first, because it reads from the stream what was queued there last.
void after_work(Call& call) {
  retry_if_short(call);
  plain_after(call);
  Queued* queued = call.kept<Queued>();
  if (queued == nullptr || !call.ok()) return;
  queued->work.call = name_of(call);
  queued->work.launch = call.launch;
  queued->work.thread = state::Thread::current().id;
  guard::after_work(queued->stream, queued->work);
}

state::Work kernel_work(auto given, const LaunchShape& shape) {
  if (given.function() == nullptr || state::has_ended(driver::Object::kernel, given.function())) return {};
  return state::kernel_work(given.function(), shape, given.parameters(), given.extra());
}

void before_launch(Call& call, view::Launch given) {
  before_work(call, call.resolve(given.stream()), [&] {
    return kernel_work(given, {{given.gridDimX(), given.gridDimY(), given.gridDimZ()},
                               {given.blockDimX(), given.blockDimY(), given.blockDimZ()},
                               given.sharedMemBytes()});
  });
}

void before_configured_launch(Call& call, view::ConfiguredLaunch launch) {
  if (launch.config() == nullptr) return plain_before(call);
  const CUlaunchConfig& given = *launch.config();
  before_work(call, call.resolve(given.hStream), [&] {
    return kernel_work(launch, {{given.gridDimX, given.gridDimY, given.gridDimZ},
                                {given.blockDimX, given.blockDimY, given.blockDimZ},
                                given.sharedMemBytes});
  });
}

void before_replay(Call& call, view::Executable launched) {
  before_work(call, call.stream_handle(), [&] {
    const auto executable = instrument::find_executable(launched.executable());
    return state::Work{.kind = WorkKind::replay, .graph = executable ? executable->plan() : nullptr};
  });
}

// All that one end of a copy reaches, counted from its pointer.
struct Reach {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  bool malformed = false;
};

// The driver refuses a copy that leaves its allocation. In virtual memory it knows only where the pages end,
// and checks little of a copy that has rows. It never knew where a tensor ends.
bool is_refused(const Reach& reach) {
  const auto block = state::allocation_at_or_below(reach.address);
  return block && block->guard && !block->guard->tensor && reach.address < block->guard->end &&
         reach.bytes != 0 && (reach.malformed || !block->holds(reach.address, reach.bytes));
}

void before_transfer(Call& call, const Reach& to, const Reach& from, bool fills = false) {
  before_work(call, call.stream_handle(), [&] {
    return state::Work{.kind = WorkKind::copy, .copy = {to.address, from.address, to.bytes, fills}};
  });
  if (is_refused(to) || is_refused(from)) call.answer(CUDA_ERROR_INVALID_VALUE);
}

struct Extent {
  std::uint64_t x = 0;
  std::uint64_t y = 0;
  std::uint64_t z = 0;
};

// A pitch or a slice's height of 0 stands for tightly packed.
Reach reach_of(CUmemorytype type, CUdeviceptr address, const Extent& at, const Extent& size,
               std::uint64_t pitch, std::uint64_t rows) {
  if (type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_ARRAY || size.x == 0 || size.y == 0 || size.z == 0)
    return {};
  const bool malformed = (type != CU_MEMORYTYPE_DEVICE && type != CU_MEMORYTYPE_UNIFIED) ||
                         (size.y > 1 && pitch != 0 && at.x + size.x > pitch);
  const std::uint64_t last_row = (at.z + size.z - 1) * (rows != 0 ? rows : size.y) + at.y + size.y - 1;
  return {address, last_row * (pitch != 0 ? pitch : size.x) + at.x + size.x, malformed};
}

void before_rows(Call& call, const CUDA_MEMCPY2D& it) {
  const Extent size{it.WidthInBytes, it.Height, 1};
  before_transfer(call,
                  reach_of(it.dstMemoryType, it.dstDevice, {it.dstXInBytes, it.dstY}, size, it.dstPitch, 0),
                  reach_of(it.srcMemoryType, it.srcDevice, {it.srcXInBytes, it.srcY}, size, it.srcPitch, 0));
}

void before_box(Call& call, const auto& it) {
  const Extent size{it.WidthInBytes, it.Height, it.Depth};
  before_transfer(call,
                  reach_of(it.dstMemoryType, it.dstDevice, {it.dstXInBytes, it.dstY, it.dstZ}, size,
                           it.dstPitch, it.dstHeight),
                  reach_of(it.srcMemoryType, it.srcDevice, {it.srcXInBytes, it.srcY, it.srcZ}, size,
                           it.srcPitch, it.srcHeight));
}

// Empty unless it is a GPU's own memory, and holds all those bytes.
std::optional<state::Allocation> on_a_gpu(CUdeviceptr address, std::uint64_t bytes) {
  const auto found = state::allocation_at_or_below(address);
  const bool is_own = found && (found->memory == Memory::device || found->memory == Memory::pooled);
  return is_own && found->holds(address, bytes) ? found : std::nullopt;
}

// Between GPUs without peer access any call can copy what cudaMalloc gives, but only this one virtual memory.
void copy_between_gpus(Call& call, view::Copy copy) {
  const auto to = on_a_gpu(copy.to(), copy.bytes());
  const auto from = to ? on_a_gpu(copy.from(), copy.bytes()) : std::nullopt;
  if (!from || from->device == to->device || !(to->guard || from->guard)) return;
  if (state::has_peer_access(to->device, from->device) && state::has_peer_access(from->device, to->device))
    return;
  if (std::string_view(call.entry.base).starts_with("cuMemcpyPeer") || state::any_capture()) return;
  const auto context_of = [](const state::Allocation& block) -> CUcontext {
    if (block.context != nullptr) return static_cast<CUcontext>(const_cast<void*>(block.context));
    const auto primary = guard::primary_context(block.device);
    return primary ? primary->handle : nullptr;
  };
  // No copy between GPUs waits for the host. Should this one be refused, the program's own call gives the
  // error.
  if (CT_DRIVER(cuMemcpyPeerAsync)(copy.to(), context_of(*to), copy.from(), context_of(*from), copy.bytes(),
                                   call.stream_handle()) == CUDA_SUCCESS) {
    call.answer(CUDA_SUCCESS);
  }
}

void before_copy(Call& call, view::Copy copy) {
  if (copy.rows() != nullptr) return before_rows(call, *copy.rows());
  if (copy.box() != nullptr) return before_box(call, *copy.box());
  if (copy.peer_box() != nullptr) return before_box(call, *copy.peer_box());
  before_transfer(call, {copy.to(), copy.bytes()}, {copy.from(), copy.bytes()});
  if (!call.answered) copy_between_gpus(call, copy);
}

// It may have waited, and the program may be about to abort over what it has read.
void after_copy(Call& call) {
  after_work(call);
  guard::catch_up();
}

void before_fill(Call& call, view::Fill fill) {
  const std::uint64_t unit = fill.has_byte() ? 1 : fill.has_half() ? 2 : 4;
  const Extent size =
      fill.has_height() ? Extent{fill.width() * unit, fill.height(), 1} : Extent{fill.count() * unit, 1, 1};
  before_transfer(call, reach_of(CU_MEMORYTYPE_DEVICE, fill.to(), {}, size, fill.pitch(), 0), {}, true);
}

void before_wait(Call& call) {
  call.keep<Begun>();
  plain_before(call);
}

void look_after_stream(const Call& call, state::Tick began) {
  if (!call.ok() || guard::has_finished()) return;
  if (const auto queue = guard::queue_of(call.stream_handle()))
    guard::canaries::check_after_wait(queue->context, queue->stream.get(), began);
  guard::catch_up();
}

void after_stream_wait(Call& call) {
  plain_after(call);
  if (const Begun* awaited = call.kept<Begun>()) look_after_stream(call, awaited->began);
}

void after_copy_to_host(Call& call, view::Copy copy) {
  plain_after(call);
  const Queued* queued = call.kept<Queued>();
  if (queued != nullptr && copy.bytes() != 0) look_after_stream(call, queued->began);
}

void after_context_wait(Call& call, view::ContextSync given) {
  plain_after(call);
  const Begun* awaited = call.kept<Begun>();
  if (awaited == nullptr || !call.ok() || guard::has_finished()) return;
  if (const auto context =
          state::find_context(given.context() != nullptr ? given.context() : driver::current_context()))
    guard::canaries::check_after_wait(context, nullptr, awaited->began);
  guard::catch_up();
}

void after_event_wait(Call& call) {
  plain_after(call);
  if (call.ok()) guard::catch_up();
}

void before_stream_destroy(Call& call) {
  if (const auto stream = guard::has_finished() ? nullptr : state::find_stream(nullptr, call.stream_handle()))
    guard::before_end_of({stream->context, stream->handle, stream});
  plain_before(call);
}

struct Capturing : Memo {
  guard::CaptureMayBegin scope;
};

void before_capture(Call& call) {
  call.keep<Capturing>();
  plain_before(call);
}

// A stream joins a capture by waiting for one of its events.
void before_stream_waits(Call& call) {
  if (state::any_capture()) call.keep<Capturing>();
  plain_before(call);
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::Launch, before_launch, after_work>(),
    hook<view::ConfiguredLaunch, before_configured_launch, after_work>(),
    hook<view::ExecutableLaunch, before_replay, after_work>(),
    hook<view::CopyLinear, before_copy, after_copy>(Hook::kStack),
    hook<view::CopyOther, before_copy, after_copy>(),
    hook<view::CopyToHost, before_copy, after_copy_to_host>(),
    hook<view::FillBytes, before_fill, after_work>(Hook::kStack),
    hook<view::FillOther, before_fill, after_work>(),
    hook<view::StreamSync, before_wait, after_stream_wait>(),
    hook<view::ContextSync, before_wait, after_context_wait>(),
    hook<view::EventSync, nullptr, after_event_wait>(),
    hook<view::StreamDestroy, before_stream_destroy>(),
    hook<view::CaptureBegin, before_capture>(),
    hook<view::CaptureBeginGraphics, before_capture>(),
    hook<view::EventWait, before_stream_waits>(),
});

}  // namespace

std::span<const Hook> guard_work_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
