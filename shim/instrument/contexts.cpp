#include "instrument/contexts.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/options.h"
#include "diagnose/diagnose.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "instrument/calibration.h"
#include "state/objects.h"
#include "state/startup.h"
#include "state/thread.h"

extern "C" const char ct_marker_fatbin[], ct_marker_sm30[], ct_marker_sm90[];

namespace cudatrace::instrument {
namespace {

constexpr std::size_t kWordsPerPin = 64 << 10;
constexpr std::size_t kWordsPerRun = state::Stream::kLanes;
constexpr int kFirstDriverForOurCubins = 13000;
constexpr int kFirstProgrammaticMajor = 9;

bool pin_more(state::Context& context, std::size_t words) {
  const driver::ContextScope scope(context.handle);
  const driver::RelaxedCapture relaxed;
  auto pages = std::make_shared<state::MarkerPages>((words + kWordsPerPin - 1) / kWordsPerPin * kWordsPerPin);
  CUdeviceptr address = 0;
  CUresult result = CT_DRIVER(cuMemHostRegister)(pages->host(), pages->bytes(), CU_MEMHOSTREGISTER_DEVICEMAP);
  if (result == CUDA_SUCCESS) result = CT_DRIVER(cuMemHostGetDevicePointer)(&address, pages->host(), 0);
  if (result != CUDA_SUCCESS) {
    if (driver::find_fault(result) == nullptr) {
      report::complain(fmt::format("cannot pin memory for markers ({}), so faults will get only suspects",
                                   driver::error_name(result)));
    }
    return false;
  }
  pages->mapped_at(address);
  const std::lock_guard lock(context.pages_mutex);
  context.pages.push_back(std::move(pages));
  return true;
}

void load_marker_kernels(state::Context& context) {
  const driver::RelaxedCapture relaxed;
  const int major =
      driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, context.device).value_or(0);
  const bool programmatic = major >= kFirstProgrammaticMajor;
  CUmodule module = nullptr;
  const auto load = [&](const char* image) {
    return CT_DRIVER(cuModuleLoadData)(&module, image) == CUDA_SUCCESS;
  };
  if (!(driver::version() >= kFirstDriverForOurCubins && load(ct_marker_fatbin)) &&
      !load(programmatic ? ct_marker_sm90 : ct_marker_sm30)) {
    return;
  }
  if (CT_DRIVER(cuModuleGetFunction)(&context.clear_kernel, module, "cudatrace_clear") != CUDA_SUCCESS ||
      CT_DRIVER(cuModuleGetFunction)(&context.mark_kernel, module, "cudatrace_mark") != CUDA_SUCCESS) {
    context.mark_kernel = nullptr;
    return;
  }
  CT_DRIVER(cuModuleGetFunction)(&context.hold_kernel, module, "cudatrace_hold");
  context.programmatic_launch = programmatic;
  context.multiprocessors =
      driver::device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, context.device).value_or(1);
}

std::string_view method_of(const state::Context& context) {
  if (options().attribution == Attribution::off) return "off";
  if (options().attribution == Attribution::sync) return "sync";
  return context.has_counters ? "counters" : "markers";
}

std::shared_ptr<state::Stream> make_stream(CUcontext handle_of_context, CUstream handle) {
  const auto context = track_context(handle_of_context);
  if (!context) return nullptr;
  unsigned flags = CU_STREAM_NON_BLOCKING;
  state::Ordering ordering = handle == CU_STREAM_LEGACY ? state::Ordering::legacy : state::Ordering::blocking;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    CT_DRIVER(cuStreamGetFlags)(handle, &flags);
    if ((flags & CU_STREAM_NON_BLOCKING) != 0) ordering = state::Ordering::non_blocking;
  }
  return state::add_stream(
      std::make_shared<state::Stream>(context, handle, ordering, marker_words(*context, kWordsPerRun)));
}

std::shared_ptr<state::Stream> per_thread_stream(state::Thread& thread, CUcontext context) {
  auto& own = thread.per_thread_streams;
  std::erase_if(own, [](const auto& each) { return each->closed.load(); });
  const auto found =
      std::ranges::find_if(own, [&](const auto& each) { return each->context->handle == context; });
  if (found != own.end()) return *found;
  auto stream = make_stream(context, CU_STREAM_PER_THREAD);
  if (stream) own.push_back(stream);
  return stream;
}

std::shared_ptr<state::Stream> shared_stream(CUcontext context, CUstream handle) {
  if (auto stream = state::find_stream(context, handle)) return stream;
  if (state::has_ended(driver::Object::stream, handle)) {
    state::note_unknown_work();  // the driver may accept it all the same
    return nullptr;
  }
  if (handle != CU_STREAM_LEGACY && CT_DRIVER(cuStreamGetCtx)(handle, &context) != CUDA_SUCCESS)
    return nullptr;
  return make_stream(context, handle);
}

}  // namespace

std::shared_ptr<state::Context> track_context(CUcontext handle, bool primary) {
  if (handle == nullptr) return nullptr;
  if (auto known = state::find_context(handle)) return known;

  const driver::ContextScope scope(handle);
  auto context = std::make_shared<state::Context>();
  unsigned version = 0;
  // cudart makes the primary context current before it is active.
  if (CT_DRIVER(cuCtxGetApiVersion)(handle, &version) == CUDA_ERROR_INVALID_CONTEXT ||
      CT_DRIVER(cuCtxGetDevice)(&context->device) != CUDA_SUCCESS) {
    return nullptr;
  }
  context->handle = handle;
  context->primary = primary;
  context->first_used = stack::capture();
  context->first_thread = state::Thread::current().id;
  if (options().attribution != Attribution::off && pin_more(*context, kWordsPerPin))
    load_marker_kernels(*context);
  const std::string_view why_markers =
      options().attribution == Attribution::automatic ? calibrate(*context) : "";

  auto listed = state::add_context(context);
  // Another thread was first. Our pages are pinned, so they must live as long as the context.
  if (listed != context) {
    const std::lock_guard lock(listed->pages_mutex);
    listed->pages.insert(listed->pages.end(), context->pages.begin(), context->pages.end());
  }
  if (listed == context) report::record_attribution(context->device, method_of(*context), why_markers);
  diagnose::check_environment();
  diagnose::device_in_use(listed->device);
  return listed;
}

std::shared_ptr<state::MarkerWords> marker_words(state::Context& context, std::size_t count) {
  // Whole cache lines, so that two streams never share one.
  count = (count + kWordsPerRun - 1) / kWordsPerRun * kWordsPerRun;
  if (auto words = context.take_words(count)) return words;
  return pin_more(context, count) ? context.take_words(count) : nullptr;
}

[[gnu::hot]] state::Stream* stream_for(CUstream handle) {
  state::Thread& thread = state::Thread::current();
  if (const std::uint64_t now = state::stream_generation; thread.streams_generation != now) {
    thread.streams.clear();
    thread.streams_generation = now;
  }
  const bool by_context = handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  CUcontext context = by_context ? driver::current_context() : nullptr;
  const std::uintptr_t key =
      reinterpret_cast<std::uintptr_t>(context) + reinterpret_cast<std::uintptr_t>(handle);
  if (const auto cached = thread.streams.find(key); cached != thread.streams.end())
    return cached->second.get();

  auto stream =
      handle == CU_STREAM_PER_THREAD ? per_thread_stream(thread, context) : shared_stream(context, handle);
  return stream ? thread.streams.emplace(key, std::move(stream)).first->second.get() : nullptr;
}

}  // namespace cudatrace::instrument
