// Hooks on the loading of device code, and on the lookup of kernels in it.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "interpose/hook.h"

namespace cudatrace::interpose {
namespace {

using ModulePointer = std::shared_ptr<const state::Module>;
using state::HandleKind;

void before_load_image(Call& call, view::Load load) {
  state::Thread::current().set_loading(state::Module::from_image(load.image(), origin_of(call)));
}

void before_load_file(Call& call, view::Load load) {
  state::Thread::current().set_loading(std::make_shared<state::Module>(
      state::Module{.caller = origin_of(call), .path = load.path() != nullptr ? load.path() : ""}));
}

void after_load(Call& call, view::Load load) {
  if (!call.ok()) return;
  state::add_module(*load.made(), state::Thread::current().set_loading(nullptr),
                    load.has_library() ? nullptr : driver::current_context());
}

void before_error_text(Call& /*call*/, view::NameError named) { diagnose::error_named(named.error()); }

void describe_load(const Call& /*call*/, evidence::Refusal& failure) {
  failure.module = state::Thread::current().set_loading(nullptr);
}

void describe_link(const Call& call, view::LinkData link, evidence::Refusal& failure) {
  const CUjitInputType kind = link.type();
  if (kind == CU_JIT_INPUT_CUBIN || kind == CU_JIT_INPUT_PTX || kind == CU_JIT_INPUT_FATBINARY)
    failure.module = state::Module::from_image(link.data(), origin_of(call));
}

// With lazy loading, it is a lookup that makes the driver compile or refuse the code.
void before_find(Call& /*call*/, view::Find find) {
  state::Thread::current().set_loading(state::find_module(find.module()));
}

template <HandleKind kKind>
void after_find_function(Call& call, view::Find find) {
  state::Thread::current().set_loading(nullptr);
  if (call.ok())
    state::add_function(static_cast<CUfunction>(*find.made()), kKind, find.module(), find.name());
}

void after_find_module(Call& call, view::Find find) {
  ModulePointer module = state::Thread::current().set_loading(nullptr);
  if (call.ok() && module) state::add_module(*find.made(), std::move(module), driver::current_context());
}

void describe_find(const Call& /*call*/, view::Find find, evidence::Refusal& failure) {
  failure.module = state::find_module(find.module());
  if (find.name() != nullptr) failure.kernel = stack::demangle(find.name());
}

void after_function_of_kernel(Call& call, view::FunctionOfKernel find) {
  if (call.ok()) state::add_function_of_kernel(*find.made(), find.kernel());
}

void describe_kernel(const Call& /*call*/, view::FunctionOfKernel find, evidence::Refusal& failure) {
  failure.set_function(reinterpret_cast<CUfunction>(find.kernel()));
}

void describe_attribute(const Call& /*call*/, view::Attribute asked, evidence::Refusal& failure) {
  failure.set_function(asked.function());
  if (!asked.has_value()) return;
  failure.attribute = asked.attribute();
  failure.bytes = static_cast<unsigned>(asked.value());
}

void describe_host_function(const Call& /*call*/, view::HostFunction asked, evidence::Refusal& failure) {
  failure.set_host_function(asked.function());
  if (!asked.has_value() || failure.function != nullptr) return;
  failure.attribute = asked.attribute();
  failure.bytes = static_cast<unsigned>(asked.value());
}

// Before the call: afterwards another thread may already have been given the same handle.
void before_unload(Call& /*call*/, view::Unload unload) { state::remove_module(unload.module()); }

void after_register_fatbin(Call& call, view::RegisterFatbin fatbin) {
  state::register_fatbin(reinterpret_cast<const void*>(call.result), fatbin.wrapper());
}

void before_register_kernel(Call& /*call*/, view::RegisterKernel kernel) {
  state::register_kernel(kernel.handle(), kernel.function(), kernel.name());
}

void before_unregister(Call& /*call*/, view::UnregisterFatbin fatbin) {
  state::unregister_fatbin(fatbin.handle());
}

constexpr auto kCode = state::Waiting::code;
constexpr auto kHooks = std::to_array<Hook>({
    hook<view::LoadFile, before_load_file, after_load, describe_load>(Hook::kStack, kCode),
    hook<view::LoadImage, before_load_image, after_load, describe_load>(Hook::kStack, kCode),
    hook<view::LinkData, nullptr, nullptr, describe_link>(Hook::kStack, kCode),
    hook<view::Link, nullptr>(Hook::kStack, kCode),
    hook<view::FindFunction, before_find, after_find_function<HandleKind::function>, describe_find>(
        Hook::kStack, kCode),
    hook<view::FindKernel, before_find, after_find_function<HandleKind::kernel>, describe_find>(Hook::kStack,
                                                                                                kCode),
    hook<view::FindModule, before_find, after_find_module, describe_find>(Hook::kStack, kCode),
    hook<view::FunctionOfKernel, nullptr, after_function_of_kernel, describe_kernel>(Hook::kNone, kCode),
    hook<view::Attribute, nullptr, nullptr, describe_attribute>(),
    hook<view::HostFunction, nullptr, nullptr, describe_host_function>(),
    hook<view::NameError, before_error_text>(),
    hook<view::Unload, before_unload>(),
    hook<view::RegisterFatbin, nullptr, after_register_fatbin>(Hook::kPlumbing),
    hook<view::RegisterKernel, before_register_kernel>(Hook::kPlumbing),
    hook<view::UnregisterFatbin, before_unregister>(Hook::kPlumbing),
});

}  // namespace

std::span<const Hook> module_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
