// Hooks on initialisation, and on the beginning and end of contexts.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "evidence/overhearing.h"
#include "instrument/contexts.h"
#include "instrument/executables.h"
#include "instrument/last_look.h"
#include "instrument/watchdog.h"
#include "interpose/failures.h"
#include "interpose/targets.h"
#include "machine/driver_check.h"
#include "state/captures.h"
#include "state/ledger.h"
#include "state/peers.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

using Contexts = std::vector<std::shared_ptr<state::Context>>;

void before_init(Call& /*call*/) {
  if (state::startup() != nullptr) return;
  evidence::overhear_driver();
  listen_to_driver();
  instrument::start_watchdog();
}

void after_init(Call& call) {
  if (state::startup() != nullptr) return;
  report::record_driver(driver::path(), driver::version(), machine::kernel_module_version());
  if (!call.ok()) return instrument::stop_watchdog();
  if (!state::record_startup(call.stack)) return;
  pin_driver();
  instrument::look_again_at_exit();
  for (const report::DeviceFacts& device : state::startup()->devices) report::record_device(device);
  diagnose::check_loaded_files();
}

void after_create(Call& call) {
  if (call.ok()) instrument::track_context(*call.get<CUcontext*>(0), false);
}

void after_retain(Call& call) {
  if (const auto context = call.ok() ? instrument::track_context(*call.get<CUcontext*>(0)) : nullptr)
    ++context->retains;
}

CUcontext context_of(CUgreenCtx green) {
  CUcontext handle = nullptr;
  CT_DRIVER(cuCtxFromGreenCtx)(&handle, green);
  return handle;
}

// At its first launch, loading the marker kernel could wait for a kernel that waits for that launch.
void after_create_green(Call& call) {
  if (call.ok()) instrument::track_context(context_of(*call.get<CUgreenCtx*>(0)));
}

// The contexts that a call may end. Green contexts go with their device's primary one.
Contexts contexts_at_stake(const Call& call) {
  Contexts contexts = state::all_contexts();
  const std::string_view name = call.entry.base;
  const int device = call.get<int>(0);
  CUcontext handle =
      name == "cuGreenCtxDestroy" ? context_of(call.get<CUgreenCtx>(0)) : call.get<CUcontext>(0);
  std::erase_if(contexts, [&](const auto& each) {
    return name.ends_with("Destroy") ? each->handle != handle : !each->primary || each->device != device;
  });
  return contexts;
}

const Contexts& keep_contexts(Call& call) {
  call.kept = new Contexts(contexts_at_stake(call));
  state::context_may_end();
  return *static_cast<Contexts*>(call.kept);
}

void before_release(Call& call) {
  for (const auto& context : keep_contexts(call)) {
    if (--context->retains == 0 && !state::exiting) instrument::look_for_fault(*context);
  }
}

void before_destroy(Call& call) {
  const Contexts& contexts = keep_contexts(call);
  if (state::exiting) return;
  for (const auto& context : contexts) {
    instrument::look_for_fault(*context);
    instrument::remove_executables_of(*context);
  }
}

bool has_ended(const Call& call, const state::Context& context) {
  if (std::string_view(call.entry.base) != "cuDevicePrimaryCtxRelease") return call.ok();
  unsigned flags = 0;
  int active = 1;
  CT_DRIVER(cuDevicePrimaryCtxGetState)(context.device, &flags, &active);
  return call.ok() && active == 0;
}

void after_destroy(Call& call) {
  const std::unique_ptr<Contexts> contexts(static_cast<Contexts*>(call.kept));
  if (!contexts) return;
  for (const auto& context : *contexts) {
    if (state::exiting || !has_ended(call, *context) || context->ended.exchange(true)) continue;
    instrument::remove_executables_of(*context);
    state::remove_modules_of(context->handle);
    state::free_allocations_of(context->handle, stack::capture());
    state::remove_context(*context);
  }
  state::context_call_returned();
}

// A green context's memory is really its primary context's, so neither its pinned pages nor its
// allocations go with it.
void after_destroy_green(Call& call) {
  const std::unique_ptr<Contexts> contexts(static_cast<Contexts*>(call.kept));
  if (!contexts) return;
  for (const auto& context : *contexts) {
    if (!call.ok() || context->ended.exchange(true)) continue;
    const std::lock_guard lock(context->pages_mutex);
    for (const auto& pages : context->pages) pages->keep_mapped();
    state::remove_context(*context);
  }
  state::context_call_returned();
}

void after_enable_peer(Call& call) {
  const auto peer = state::find_context(call.get<CUcontext>(0));
  if (call.ok())
    state::allow_peer_access(state::current_device(), peer ? std::optional(peer->device) : std::nullopt);
}

constexpr auto kHooks = std::to_array<Hook>({
    {.name = "cuInit", .before = before_init, .after = after_init, .traits = Hook::kStack},
    {.name = "cuDevicePrimaryCtxRetain",
     .after = after_retain,
     .traits = Hook::kStack,
     .waiting = state::Waiting::code},
    {.name = "cuCtxCreate", .after = after_create, .traits = Hook::kStack, .waiting = state::Waiting::code},
    {.name = "cuDevicePrimaryCtxRelease", .before = before_release, .after = after_destroy},
    {.name = "cuDevicePrimaryCtxReset", .before = before_destroy, .after = after_destroy},
    {.name = "cuCtxDestroy", .before = before_destroy, .after = after_destroy},
    {.name = "cuGreenCtxCreate", .after = after_create_green, .traits = Hook::kStack},
    {.name = "cuGreenCtxDestroy", .before = before_destroy, .after = after_destroy_green},
    {.name = "cuCtxEnablePeerAccess", .after = after_enable_peer},
});

}  // namespace

std::span<const Hook> context_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
