// Hooks on initialisation, and on the beginning and end of contexts.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "evidence/fault_probe.h"
#include "evidence/overhearing.h"
#include "instrument/contexts.h"
#include "instrument/executables.h"
#include "instrument/last_look.h"
#include "instrument/watchdog.h"
#include "interpose/failures.h"
#include "interpose/hook.h"
#include "interpose/targets.h"
#include "machine/driver_check.h"
#include "state/captures.h"
#include "state/ledger.h"
#include "state/objects.h"
#include "state/peers.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

using driver::Fate;

// The contexts that a call may end. The watchdog leaves all contexts alone meanwhile.
struct AtStake : Memo {
  evidence::ContextMayEnd no_probes;
  std::vector<std::shared_ptr<state::Context>> contexts;
};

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

void after_create(Call& call, view::NewContext context) {
  if (call.ok()) instrument::track_context(*context.made(), false);
}

void after_retain(Call& call, view::NewContext retained) {
  if (const auto context = call.ok() ? instrument::track_context(*retained.made()) : nullptr)
    ++context->retains;
}

CUcontext context_of(CUgreenCtx green) {
  CUcontext handle = nullptr;
  CT_DRIVER(cuCtxFromGreenCtx)(&handle, green);
  return handle;
}

// At its first launch, loading the marker kernel could wait for a kernel that waits for that launch.
void after_create_green(Call& call, view::NewGreenContext green) {
  if (call.ok()) instrument::track_context(context_of(*green.made()));
}

const auto& put_at_stake(Call& call, auto is_affected) {
  call.began = state::next_tick();
  auto& contexts = call.keep<AtStake>().contexts = state::all_contexts();
  std::erase_if(contexts, [&](const auto& each) { return !is_affected(*each); });
  return contexts;
}

// Green contexts go with their device's primary one.
auto primary_of(CUdevice device) {
  return [=](const state::Context& each) { return each.primary && each.device == device; };
}

void prepare_end(Call& call, auto is_affected) {
  for (const auto& context : put_at_stake(call, is_affected)) {
    if (state::exiting) return;
    instrument::look_for_fault(*context);
    instrument::remove_executables_of(*context);
  }
}

void before_release(Call& call, view::EndPrimary primary) {
  for (const auto& context : put_at_stake(call, primary_of(primary.device()))) {
    if (--context->retains == 0 && !state::exiting) instrument::look_for_fault(*context);
  }
}

void before_reset(Call& call, view::EndPrimary primary) { prepare_end(call, primary_of(primary.device())); }

void before_destroy(Call& call, view::EndContext destroyed) {
  prepare_end(call, [&](const state::Context& each) { return each.handle == destroyed.context(); });
}

void before_destroy_green(Call& call, view::EndGreenContext green) {
  prepare_end(call,
              [handle = context_of(green.context())](const auto& each) { return each.handle == handle; });
}

template <Fate kFate>
void after_destroy(Call& call) {
  const AtStake* at_stake = call.kept<AtStake>();
  if (at_stake == nullptr || !call.ok()) return;
  for (const auto& context : at_stake->contexts) {
    if (state::exiting || context->ended.exchange(true)) continue;
    instrument::remove_executables_of(*context);
    state::remove_modules_of(context->handle);
    const StackId stack = stack::capture();
    state::free_allocations_of(context->handle, stack);
    state::end_objects_of(context->handle, kFate, call.began, stack);
    state::remove_captures_of(context->handle);
    state::remove_context(*context);
  }
}

void after_release(Call& call, view::EndPrimary primary) {
  unsigned flags = 0;
  int active = 1;
  if (!state::exiting) CT_DRIVER(cuDevicePrimaryCtxGetState)(primary.device(), &flags, &active);
  if (active == 0) after_destroy<Fate::released>(call);
}

// A green context's memory is really its primary context's, so neither its pinned pages nor its
// allocations go with it.
void after_destroy_green(Call& call) {
  const AtStake* at_stake = call.kept<AtStake>();
  if (at_stake == nullptr || !call.ok()) return;
  for (const auto& context : at_stake->contexts) {
    if (context->ended.exchange(true)) continue;
    state::end_object(driver::Object::context, context->handle, call.began, stack::capture());
    const std::lock_guard lock(context->pages_mutex);
    for (const auto& pages : context->pages) pages->keep_mapped();
    state::remove_context(*context);
  }
}

void after_enable_peer(Call& call, view::EnablePeer enabled) {
  const auto peer = state::find_context(enabled.peer());
  if (call.ok())
    state::allow_peer_access(state::current_device(), peer ? std::optional(peer->device) : std::nullopt);
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::Init, before_init, after_init>(Hook::kStack),
    hook<view::NewContextRetained, nullptr, after_retain>(Hook::kStack, state::Waiting::code),
    hook<view::NewContextCreated, nullptr, after_create>(Hook::kStack, state::Waiting::code),
    hook<view::NewGreenContext, nullptr, after_create_green>(Hook::kStack),
    hook<view::EndPrimaryRelease, before_release, after_release>(),
    hook<view::EndPrimaryReset, before_reset, after_destroy<Fate::reset>>(),
    hook<view::EndContext, before_destroy, after_destroy<Fate::context_destroyed>>(),
    hook<view::EndGreenContext, before_destroy_green, after_destroy_green>(),
    hook<view::EnablePeer, nullptr, after_enable_peer>(),
});

}  // namespace

std::span<const Hook> context_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
