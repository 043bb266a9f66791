// Hooks on the loading of device code, and on the lookup of kernels in it.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "interpose/call.h"

namespace cudatrace::interpose {
namespace {

using ModulePointer = std::shared_ptr<const state::Module>;
using state::HandleKind;

// All loads take the handle's place first, and the image or its path second.
void before_load_image(Call& call) {
  state::Thread::current().set_loading(state::Module::from_image(call.get<const void*>(1), origin_of(call)));
}

void before_load_file(Call& call) {
  const auto* path = call.get<const char*>(1);
  state::Thread::current().set_loading(std::make_shared<state::Module>(
      state::Module{.caller = origin_of(call), .path = path != nullptr ? path : ""}));
}

void after_load(Call& call) {
  if (!call.ok()) return;
  const bool library = std::string_view(call.entry.base).starts_with("cuLibrary");
  state::add_module(*call.get<void**>(0), state::Thread::current().set_loading(nullptr),
                    library ? nullptr : driver::current_context());
}

void before_error_text(Call& call) { diagnose::error_named(call.get<int>(0)); }

void describe_load(const Call& /*call*/, evidence::Refusal& failure) {
  failure.module = state::Thread::current().set_loading(nullptr);
}

void describe_link(const Call& call, evidence::Refusal& failure) {
  const auto kind = call.get<CUjitInputType>(1);
  if (kind == CU_JIT_INPUT_CUBIN || kind == CU_JIT_INPUT_PTX || kind == CU_JIT_INPUT_FATBINARY) {
    failure.module = state::Module::from_image(call.get<const void*>(2), origin_of(call));
  }
}

// With lazy loading, it is a lookup that makes the driver compile or refuse the code.
void before_lookup(Call& call) {
  state::Thread::current().set_loading(state::find_module(call.get<void*>(1)));
}

template <HandleKind kKind>
void after_get_function(Call& call) {
  state::Thread::current().set_loading(nullptr);
  if (call.ok())
    state::add_function(*call.get<CUfunction*>(0), kKind, call.get<void*>(1), call.get<const char*>(2));
}

void describe_get_function(const Call& call, evidence::Refusal& failure) {
  failure.module = state::find_module(call.get<void*>(1));
  if (const auto* name = call.get<const char*>(2)) failure.kernel = stack::demangle(name);
}

void after_get_module(Call& call) {
  ModulePointer module = state::Thread::current().set_loading(nullptr);
  if (call.ok() && module)
    state::add_module(*call.get<void**>(0), std::move(module), driver::current_context());
}

void describe_get_module(const Call& call, evidence::Refusal& failure) {
  failure.module = state::find_module(call.get<void*>(1));
}

void after_kernel_get_function(Call& call) {
  if (call.ok()) state::add_function_of_kernel(*call.get<CUfunction*>(0), call.get<CUkernel>(1));
}

template <std::size_t kWord>
void describe_function(const Call& call, evidence::Refusal& failure) {
  failure.set_function(call.get<CUfunction>(kWord));
}

template <std::size_t kFunction, std::size_t kAttribute>
void describe_set_attribute(const Call& call, evidence::Refusal& failure) {
  describe_function<kFunction>(call, failure);
  failure.attribute = call.get<int>(kAttribute);
  failure.bytes = call.get<unsigned>(kAttribute + 1);
}

template <std::size_t kWord>
void describe_host_function(const Call& call, evidence::Refusal& failure) {
  failure.set_host_function(call.get<const void*>(kWord));
}

void describe_runtime_attribute(const Call& call, evidence::Refusal& failure) {
  describe_host_function<0>(call, failure);
  if (failure.function != nullptr) return;
  failure.attribute = call.get<int>(1);
  failure.bytes = call.get<unsigned>(2);
}

// Before the call: afterwards another thread may already have been given the same handle.
void before_unload(Call& call) { state::remove_module(call.get<void*>(0)); }

void after_register_fatbin(Call& call) {
  state::register_fatbin(reinterpret_cast<const void*>(call.result), call.get<const void*>(0));
}

void before_register_function(Call& call) {
  state::register_kernel(call.get<const void*>(0), call.get<const void*>(1), call.get<const char*>(3));
}

void before_unregister_fatbin(Call& call) { state::unregister_fatbin(call.get<const void*>(0)); }

constexpr auto kCode = state::Waiting::code;
constexpr auto kHooks = std::to_array<Hook>({
    {"cuModuleLoad", before_load_file, after_load, describe_load, Hook::kStack, kCode},
    {"cuLibraryLoadFromFile", before_load_file, after_load, describe_load, Hook::kStack, kCode},
    {"cuModuleLoadData*", before_load_image, after_load, describe_load, Hook::kStack, kCode},
    {"cuModuleLoadFatBinary", before_load_image, after_load, describe_load, Hook::kStack, kCode},
    {"cuLibraryLoadData", before_load_image, after_load, describe_load, Hook::kStack, kCode},
    {"cuLinkAddData", nullptr, nullptr, describe_link, Hook::kStack, kCode},
    {"cuLinkAddFile", nullptr, nullptr, nullptr, Hook::kStack, kCode},
    {"cuLinkComplete", nullptr, nullptr, nullptr, Hook::kStack, kCode},
    {"cuModuleGetFunction", before_lookup, after_get_function<HandleKind::function>, describe_get_function,
     Hook::kStack, kCode},
    {"cuLibraryGetKernel", before_lookup, after_get_function<HandleKind::kernel>, describe_get_function,
     Hook::kStack, kCode},
    {"cuLibraryGetModule", before_lookup, after_get_module, describe_get_module, Hook::kStack, kCode},
    {.name = "cuKernelGetFunction",
     .after = after_kernel_get_function,
     .describe = describe_function<1>,
     .waiting = kCode},
    {.name = "cuFuncGetAttribute", .describe = describe_function<2>},
    {.name = "cuKernelGetAttribute", .describe = describe_function<2>},
    {.name = "cuFuncSetAttribute", .describe = describe_set_attribute<0, 1>},
    {.name = "cuKernelSetAttribute", .describe = describe_set_attribute<2, 0>},
    {.name = "cuGetError*", .before = before_error_text},
    {.name = "cuModuleUnload", .before = before_unload},
    {.name = "cuLibraryUnload", .before = before_unload},
    {.name = "cudaGetKernel", .describe = describe_host_function<1>},
    {.name = "cudaFuncGetAttributes", .describe = describe_host_function<1>},
    {.name = "cudaFuncSetAttribute", .describe = describe_runtime_attribute},
    {.name = "__cudaRegisterFatBinary", .after = after_register_fatbin, .traits = Hook::kPlumbing},
    {.name = "__cudaRegisterFunction", .before = before_register_function, .traits = Hook::kPlumbing},
    {.name = "__cudaUnregisterFatBinary", .before = before_unregister_fatbin, .traits = Hook::kPlumbing},
});

}  // namespace

std::span<const Hook> module_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
