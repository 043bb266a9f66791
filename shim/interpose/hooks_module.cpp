// Hooks on the loading of device code, and on the lookup of kernels in it.
#include <algorithm>

#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "interpose/handles.h"
#include "interpose/hook.h"

namespace cudatrace::interpose {
namespace {

using ModulePointer = std::shared_ptr<const state::Module>;
using driver::Object;
using state::HandleKind;

// What is looked up in a module or a library ends with it, and with the library around that module.
state::ObjectRecord found_in(const Call& call, const void* code) {
  const bool of_module = std::ranges::count(call.entry.parameters(), Object::module, &Parameter::object) != 0;
  const state::ObjectRecord module =
      of_module ? state::find_object(Object::module, code) : state::ObjectRecord{};
  // A module that came by a private route may have the address of one that has ended.
  if (module.fate != driver::Fate::alive) return {.holder = code, .made = call.stack};
  return {module.context, module.holder != nullptr ? module.holder : code, call.stack};
}

void before_load_image(Call& call, view::Load load) {
  state::Thread::current().set_loading(state::Module::from_image(load.image(), origin_of(call)));
}

void before_load_file(Call& call, view::Load load) {
  state::Thread::current().set_loading(std::make_shared<state::Module>(
      state::Module{.caller = origin_of(call), .path = load.path() != nullptr ? load.path() : ""}));
}

void after_load(Call& call, view::Load load) {
  if (!call.ok()) return;
  CUcontext context = load.has_library() ? nullptr : driver::current_context();
  state::add_module(*load.made(), state::Thread::current().set_loading(nullptr), context);
  state::add_object(load.has_library() ? Object::library : Object::module, *load.made(),
                    {.context = context, .made = call.stack});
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
  if (!call.ok()) return;
  state::add_function(static_cast<CUfunction>(*find.made()), kKind, find.module(), find.name());
  state::add_object(Object::kernel, *find.made(), found_in(call, find.module()));
}

void after_find_all(Call& call, view::FindAll find) {
  if (!call.ok()) return;
  // The list may have room for more than the driver filled in.
  unsigned count = 0;
  find.has_module() ? CT_DRIVER(cuModuleGetFunctionCount)(&count, find.module())
                    : CT_DRIVER(cuLibraryGetKernelCount)(&count, find.library());
  const state::ObjectRecord record =
      found_in(call, find.has_module() ? static_cast<const void*>(find.module()) : find.library());
  for (const void* each : std::span(find.made(), std::min(count, find.count())))
    state::add_object(Object::kernel, each, record);
}

void after_find_module(Call& call, view::Find find) {
  ModulePointer module = state::Thread::current().set_loading(nullptr);
  if (!call.ok()) return;
  CUcontext context = driver::current_context();
  if (module) state::add_module(*find.made(), std::move(module), context);
  state::add_object(Object::module, *find.made(), {context, find.module(), call.stack});
}

void describe_find(const Call& /*call*/, view::Find find, evidence::Refusal& failure) {
  failure.module = state::find_module(find.module());
  if (find.name() != nullptr) failure.kernel = stack::demangle(find.name());
}

void after_function_of_kernel(Call& call, view::FunctionOfKernel find) {
  if (!call.ok()) return;
  state::add_function_of_kernel(*find.made(), find.kernel());
  const state::ObjectRecord kernel = state::find_object(Object::kernel, find.kernel());
  state::add_object(Object::kernel, *find.made(), {driver::current_context(), kernel.holder, kernel.made});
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
void before_unload(Call& call, view::Unload unload) {
  state::remove_module(unload.module());
  before_ending(call);
}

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
    hook<view::FindAll, nullptr, after_find_all>(Hook::kStack, kCode),
    hook<view::FunctionOfKernel, nullptr, after_function_of_kernel, describe_kernel>(Hook::kNone, kCode),
    hook<view::Attribute, nullptr, nullptr, describe_attribute>(),
    hook<view::HostFunction, nullptr, nullptr, describe_host_function>(),
    hook<view::NameError, before_error_text>(),
    hook<view::Unload, before_unload, after_ending>(),
    hook<view::RegisterFatbin, nullptr, after_register_fatbin>(Hook::kPlumbing),
    hook<view::RegisterKernel, before_register_kernel>(Hook::kPlumbing),
    hook<view::UnregisterFatbin, before_unregister>(Hook::kPlumbing),
});

}  // namespace

std::span<const Hook> module_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
