#include "evidence/refusal.h"

#include <algorithm>

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "evidence/handles.h"
#include "evidence/library_call.h"
#include "evidence/operation.h"
#include "evidence/records.h"
#include "evidence/request.h"
#include "evidence/shortage.h"
#include "evidence/start.h"
#include "evidence/tensors.h"
#include "explain/rules.h"
#include "state/context.h"
#include "state/objects.h"
#include "state/startup.h"
#include "state/thread.h"

namespace cudatrace::evidence {
namespace {

using driver::Trait;

// The public function of NVIDIA's through which a stack entered their code, or an empty string.
std::string entry_point(StackId stack) {
  std::string entry;
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    if (frame.owner != Owner::nvidia) break;
    std::string name = stack::short_name(frame.function);
    if ((name.starts_with("cu") || name.starts_with("nccl")) && !contains(name, "<")) entry = std::move(name);
  }
  return entry.substr(0, std::min(entry.find("_v"), entry.find("_pt")));
}

Owner author_of(StackId stack) {
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    if (frame.owner == Owner::nvidia || is_binding(frame)) continue;
    return frame.python || frame.owner == Owner::system ? frame.owner : stack::owner_of(frame.module);
  }
  return Owner::nvidia;
}

explain::LaunchLimits limits_of(CUfunction function, int device) {
  explain::LaunchLimits limits;
  const auto of_device = [&](auto& limit, int attribute) {
    limit = driver::device_attribute(static_cast<CUdevice_attribute>(attribute), device).value_or(limit);
  };
  const auto of_kernel = [&](auto& limit, int attribute) {
    limit = state::function_attribute(function, static_cast<CUfunction_attribute>(attribute), device)
                .value_or(limit);
  };
  for (int axis = 0; axis < 3; ++axis) {
    of_device(limits.grid[axis], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
    of_device(limits.block[axis], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
    of_kernel(limits.kernel_cluster[axis], CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis);
  }
  of_device(limits.threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  of_device(limits.registers, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  of_device(limits.shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  of_device(limits.multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  of_device(limits.clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  of_kernel(limits.kernel_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  of_kernel(limits.kernel_registers, CU_FUNC_ATTRIBUTE_NUM_REGS);
  of_kernel(limits.kernel_static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  of_kernel(limits.kernel_dynamic_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  of_kernel(limits.kernel_large_clusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  of_kernel(limits.kernel_local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  of_device(limits.resident_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  return limits;
}

// Why a launch that is within every limit may still not fit.
void add_room(Refusal& refusal) {
  explain::LaunchLimits& limits = refusal.limits;
  if (refusal.shortage && refusal.shortage->total != 0) {
    const driver::RelaxedCapture relaxed;
    CT_DRIVER(cuCtxGetLimit)(&limits.stack_bytes, CU_LIMIT_STACK_SIZE);
  }
  if (refusal.code != CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || refusal.function == nullptr) return;
  const LaunchShape& shape = refusal.launch->shape;
  int blocks = 0;
  CT_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor)
  (&blocks, refusal.function, static_cast<int>(volume(shape.block)), shape.shared_bytes);
  limits.kernel_resident_blocks = blocks;
}

void add_process(explain::Failure& failure) {
  failure.thread = state::Thread::current().id;
  failure.exiting = state::exiting;
  const state::Startup* startup = state::startup();
  if (startup == nullptr) {
    if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) failure.visible_devices = visible;
    return;
  }
  failure.device_count = startup->devices.size();
  failure.visible_devices = startup->setting("CUDA_VISIBLE_DEVICES");
  if (startup->pid != getpid()) failure.forked_from = startup->pid;
  failure.initialised = {startup->stack};
}

void add_context(explain::Failure& failure) {
  failure.lacks_context = driver::current_context() == nullptr;
  for (const auto& context : state::all_contexts()) {
    if (context->first_thread == failure.thread) continue;
    failure.context_thread = context->first_thread;
    failure.context_made = {context->first_used};
    return;
  }
}

// The program's own calls on a stack, innermost first. Python calls C from one place, so there its lines
// count.
std::vector<std::uint64_t> own_calls(StackId stack) {
  std::vector<std::uint64_t> calls;
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    if (frame.owner == Owner::user && !contains(frame.function, "cudaMalloc"))
      calls.push_back(frame.python ? frame.line : frame.offset);
  }
  return calls;
}

// The kernel that a call was about, or the name that it failed to find.
std::string name_asked_for(const Refusal& refusal) {
  for (const explain::Request& request : refusal.requests) {
    if (const auto name = request.fields.find("demangled"); name != request.fields.end())
      return name->second.text;
  }
  return refusal.kernel;
}

}  // namespace

void Refusal::set_function(CUfunction handle) {
  if (state::has_ended(driver::Object::kernel, handle)) return;
  if (function == nullptr) function = handle;
  if (auto known = state::module_of(handle)) module = std::move(known);
  // After a fault the kernel of the call that noticed is of no interest, and the driver does not answer.
  if (!kernel.empty() || driver::find_fault(code) != nullptr || code == CUDA_ERROR_INVALID_HANDLE) return;
  if (const state::Kernel* known = state::kernel_of(handle)) kernel = known->name;
  // The handle that cudart gives out for a kernel need not be the driver's.
  if (kernel.empty()) set_host_function(handle);
}

void Refusal::set_host_function(const void* stub) {
  if (auto registered = kernel.empty() ? state::find_registered(stub) : std::nullopt) {
    kernel = std::move(registered->name);
    module = std::move(registered->module);
  }
}

void gather(Refusal& refusal) {
  refusal.caller_owner = stack::owner_of(refusal.caller);
  refusal.author = author_of(refusal.site.stack);
  add_process(refusal);
  if (refusal.inside_driver) return;

  const bool short_of_memory = refusal.code == CUDA_ERROR_OUT_OF_MEMORY && !refusal.has(Trait::starts);
  refusal.device = short_of_memory && refusal.ordinal ? *refusal.ordinal : state::current_device();
  refusal.gpu = state::describe_device(refusal.device);
  for (explain::CallPointer& each : refusal.pointers) {
    // A free is about the driver's block, whatever lies in it.
    each.where = refusal.has(Trait::frees) ? place_address(each.where.address, state::next_tick())
                                           : place_in_tensor(each.where.address);
  }
  if (short_of_memory) measure_shortage(refusal);
  if (refusal.launch || refusal.attribute) refusal.limits = limits_of(refusal.function, refusal.device);
  if (refusal.launch) add_room(refusal);
  if (refusal.code == CUDA_ERROR_INVALID_CONTEXT) add_context(refusal);
  if (refusal.forked_from == 0) add_start_verdict(refusal);
}

explain::Failure complete(Refusal refusal) {
  refusal.described = describe_call(refusal);
  Places places;
  places.add(refusal.site);
  if (refusal.forked_from != 0) places.add(refusal.initialised);
  if (refusal.capture) places.add(refusal.capture->begun);
  add_places(places, refusal.earlier);
  for (explain::CallPointer& each : refusal.pointers) places.add(each.where);
  complete_requests(refusal.requests, places);
  complete_shortage(refusal);
  places.look_up();
  add_operation(refusal);
  if (const auto platform =
          driver::is_image_error(refusal.code) ? state::platform_of(refusal.device) : std::nullopt) {
    machine::ImageFailure refused{.code = refusal.code, .caller = refusal.caller, .kernel = refusal.kernel};
    if (refusal.module) {
      refused.image = refusal.module->facts();
      refused.file = refusal.module->file();
    }
    refusal.verdict = verdict_of(machine::explain_image_failure(refused, *platform));
  }
  return std::move(static_cast<explain::Failure&>(refusal));
}

std::string describe_call(const explain::Failure& failure) {
  const std::string& name = failure.call.name;
  std::string entry = entry_point(failure.site.stack);
  if (entry.empty() || entry == name) return name;
  if (name.empty() || (entry.starts_with("cuda") && !failure.by_nvidia_library)) return entry;
  return fmt::format("{} (inside {})", name, entry);
}

explain::Attempt attempt_of(const Refusal& refusal) {
  if (refusal.library) return library::attempt_of(refusal);
  // <<<>>> drops the result, and a copy that goes wrong unnoticed spoils the data as quietly.
  const bool may_be_dropped =
      !refusal.by_nvidia_library &&
      (refusal.has(Trait::from_chevrons) || refusal.has(Trait::copies) || refusal.has(Trait::fills) ||
       (refusal.has(Trait::launches) && refusal.caller_has_runtime));
  const auto calls =
      refusal.has(Trait::allocates) ? own_calls(refusal.site.stack) : std::vector<std::uint64_t>();
  const auto from_same_calls = [&](const explain::Holding& each) {
    return own_calls(each.site.stack) == calls;
  };
  return {
      .call = refusal.call.name,
      .traits = refusal.traits,
      .stack = refusal.site.stack,
      .handles = refusal.handles,
      .result = refusal.result,
      .device = refusal.device,
      .bytes = refusal.bytes,
      .kernel = name_asked_for(refusal),
      .shape = refusal.launch ? refusal.launch->shape : LaunchShape{},
      .checked = !may_be_dropped,
      .raised = refusal.author == Owner::framework,
      .call_site = calls.empty() ? 0 : calls.front(),
      .has_succeeded = refusal.shortage && std::ranges::any_of(refusal.shortage->holders, from_same_calls),
      .given_up = refusal.tensor.has_value(),
      .may_be_probe = explain::may_be_probe(refusal)};
}

}  // namespace cudatrace::evidence
