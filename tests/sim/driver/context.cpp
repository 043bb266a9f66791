// Primary and created contexts, and each thread's stack of them.
#include <map>
#include <utility>

#include "capture.h"
#include "counters.h"
#include "device.h"
#include "evidence.h"
#include "memory.h"
#include "module.h"

namespace sim {
namespace {

// A plain array, so that it outlives the thread's destructors.
thread_local CUcontext context_stack[16];
thread_local int context_depth = 0;

void push(CUcontext context) {
  require(context_depth < std::ssize(context_stack));
  context_stack[context_depth++] = &lookup<Context>(context, CUDA_ERROR_INVALID_CONTEXT);
}

void activate(Context& context) {
  static std::uint64_t last_id = 0;
  if (std::exchange(context.active, true)) return;
  context.id = ++last_id;
  open_debugger(context);
  open_counters(context);
  context.legacy_stream = make_stream(context, CU_STREAM_DEFAULT);
  make_default(*context.legacy_stream);
}

// The object itself stays, since other threads may still have it current.
void deactivate(Context& context) {
  for (const auto& stream : context.busy_streams) {
    stream->finished += stream->queue.size();
    stream->queue.clear();
  }
  context.busy_streams.clear();
  destroy_if<Stream>([&](const Stream& stream) { return stream.context == &context; });
  destroy_events_of(context);
  unload_modules_of(context);
  close_debugger(context);
  close_counters(context);
  free_memory_of(context);
  context.fault = CUDA_SUCCESS;
  context.active = false;
}

Context& primary_context(CUdevice device) {
  device_at(device);
  Context*& context = the<std::map<CUdevice, Context*>>()[device];
  if (context == nullptr) context = &create<Context>();
  context->device = device;
  return *context;
}

Context& given_or_current(CUcontext handle) {
  return handle != nullptr ? lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT) : current_context();
}

void synchronize(Context& context) {
  forbid_while_capturing(context);
  wait_until_idle(context);
}

}  // namespace

Context& current_context() {
  require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  auto& context = static_cast<Context&>(*context_stack[context_depth - 1]);
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

Context& healthy_context() {
  Context& context = current_context();
  context.require_healthy();
  return context;
}

}  // namespace sim

using namespace sim;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return call([&] {
    Context& context = primary_context(device);
    activate(context);
    ++context.references;
    *handle = &context;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    Context& context = primary_context(device);
    require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--context.references == 0) deactivate(context);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return call([&] { deactivate(primary_context(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return call([&] {
    *flags = 0;
    *active = primary_context(device).active;
  });
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams*, unsigned, CUdevice device) {
  return call([&] {
    device_at(device);
    auto& context = create<Context>();
    context.device = device;
    activate(context);
    push(*handle = &context);
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return call([&] {
    deactivate(lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT));
    if (context_depth > 0 && context_stack[context_depth - 1] == handle) --context_depth;
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call([&] { *handle = context_depth > 0 ? context_stack[context_depth - 1] : nullptr; });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call([&] {
    if (context_depth > 0) --context_depth;
    if (handle != nullptr) push(handle);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call([&] { push(handle); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return call([&] {
    require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    set_optional(handle, context_stack[--context_depth]);
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&] { *device = current_context().device; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return call([&] { *device = given_or_current(handle).device; });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return call([&] { *id = given_or_current(handle).id; });
}

CUresult cuCtxSynchronize() {
  return call([] { synchronize(current_context()); });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return call([&] { synchronize(given_or_current(handle)); });
}

// The twins need no stack and no heap.
CUresult cuCtxSetLimit(CUlimit limit, size_t) {
  return call([&] {
    healthy_context();
    require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
  });
}
