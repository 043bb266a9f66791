#include "evidence/request.h"

#include <algorithm>

#include "base/loaded.h"
#include "base/text.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "evidence/request_reader.h"
#include "explain/call_names.h"
#include "state/captures.h"
#include "state/context.h"
#include "state/modules.h"
#include "state/objects.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

void read_limit(RequestReader& in) {
  in.set_limit("most_persisting", "persistingL2CacheMaxSize",
               CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE);
  in.set_limit("capability", "major", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  in.set_limit("multiprocessors", "multiProcessorCount", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  in.set_limit("threads", "maxThreadsPerMultiProcessor", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
}

void read_peer(RequestReader& in) {
  in.alias("peer", {"peerdevice"});
  if (const auto context = state::find_context(reinterpret_cast<CUcontext>(in["peercontext"])))
    in.set("peer", "peerContext", context->device);
}

void read_stream_attribute(RequestReader& in) {
  if (in["attr"] != CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW) return;
  const auto window = in.peek<CUaccessPolicyWindow>("value");
  if (!window) return;
  in.set("window", "accessPolicyWindow.num_bytes", window->num_bytes);
  in.set("ratio", "accessPolicyWindow.hitRatio", window->hitRatio >= 0 && window->hitRatio <= 1 ? 0 : 1)
      .text = std::to_string(window->hitRatio);
  in.set_limit("most_window", "accessPolicyMaxWindowSize", CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE);
}

// Null unless the event is known to be alive, since the driver may crash on any other.
CUevent add_event(RequestReader& in, const std::string& key) {
  auto* event = reinterpret_cast<CUevent>(in[in.has(key) ? key : "h" + key]);
  const state::ObjectRecord known = state::find_object(driver::Object::event, event);
  if (known.fate != driver::Fate::alive || !known.flags) return nullptr;
  in.set(key + ".flags", "", *known.flags);
  return event;
}

void read_export(RequestReader& in) { add_event(in, "event"); }

// The error does not say which event it is about, but the time from each to itself does.
void read_timing(RequestReader& in) {
  if (in.code() != CUDA_ERROR_NOT_READY && in.code() != CUDA_ERROR_INVALID_HANDLE) return;
  for (const std::string key : {"start", "end"}) {
    CUevent event = add_event(in, key);
    if (float time = 0; event != nullptr && !state::any_capture())
      in.set(key + ".alone", "", CT_DRIVER(cuEventElapsedTime)(&time, event, event));
  }
}

// Any handle of a kernel lies on the heap, and a function of the host's does not.
void read_function(RequestReader& in) {
  if (in.code() != driver::kInvalidDeviceFunction && in.code() != CUDA_ERROR_INVALID_HANDLE) return;
  in.alias("function", {"func", "f", "hfunc", "kernel"});
  const auto* function = reinterpret_cast<const void*>(in["function"]);
  if (in.has("function") && (function == nullptr || loaded_file_at(function)))
    in.alias_address("host_function", {"function"});
}

void read_launch(RequestReader& in) {
  if (in.code() != CUDA_ERROR_INVALID_VALUE) return;
  const state::Kernel* kernel = state::kernel_of(reinterpret_cast<CUfunction>(in["f"]));
  if (kernel != nullptr && !kernel->parameters.empty()) in.set("parameters", "", kernel->parameters.size());
}

struct Reading {
  std::string_view calls;
  void (*read)(RequestReader&);
};

constexpr auto kReadings = std::to_array<Reading>({
    {"Memcpy MemcpyHtoD MemcpyDtoH MemcpyDtoD MemcpyPeer", read_linear_copy},
    {"Memcpy2D*", read_flat_copy},
    {"Memcpy3D Memcpy3DPeer", read_box_copy},
    {"MemcpyBatch", read_batch},
    {"Memcpy3DBatch", read_box_batch},
    {"Memset*", read_fill},
    {"MallocArray Malloc3DArray MallocMipmappedArray ArrayCreate Array3DCreate MipmappedArrayCreate",
     read_array},
    {"CreateTextureObject CreateSurfaceObject TexObjectCreate SurfObjectCreate", read_texture},
    {"TensorMapEncode*", read_tensor_map},
    {"HostRegister MemHostRegister", read_registration},
    {"HostUnregister MemHostUnregister HostGetDevicePointer MemHostGetDevicePointer FreeHost MemFreeHost "
     "MemPrefetch MemAdvise StreamAttachMem IpcGetMemHandle",
     read_range},
    {"MemPoolCreate MemPoolSetAttribute", read_pool},
    {"MemPoolDestroy MemPoolExportToShareableHandle MallocFromPool MemAllocFromPool", read_made_pool},
    {"MemPoolSetAccess MemSetAccess", read_access},
    {"MemCreate MemMap MemExportToShareableHandle", read_piece},
    {"MemAddressReserve MemAddressFree MemMap MemUnmap", read_mapping},
    {"MemcpyToSymbol MemcpyFromSymbol GetSymbol*", read_symbol},
    {explain::kLookups, read_lookup},
    {"ModuleLoad LibraryLoadFromFile", read_path},
    {"DeviceSetLimit CtxSetLimit", read_limit},
    {"DeviceEnablePeerAccess DeviceDisablePeerAccess CtxEnablePeerAccess CtxDisablePeerAccess", read_peer},
    {"LaunchKernel LaunchKernelEx", read_launch},
    {"LaunchKernel* LaunchCooperativeKernel FuncGetAttribute* FuncSet* KernelGetAttribute KernelSet* "
     "KernelGetFunction GetKernel Occupancy*",
     read_function},
    {"IpcGetEventHandle", read_export},
    {"EventElapsedTime", read_timing},
    {"StreamSetAttribute", read_stream_attribute},
});

}  // namespace

RequestReader::RequestReader(std::string_view call, std::span<const Given> arguments, int code)
    : arguments_(arguments), code_(code), requests_{{std::string(call)}} {
  for (const Given& each : arguments) set(lower_case(each.name), std::string(each.name), each.value);
  alias("first", {lower_case(arguments.front().name)});
}

bool RequestReader::is(std::string_view calls) const {
  return explain::is_one_of(requests_.front().call, calls);
}

std::uint64_t RequestReader::operator[](const std::string& key) const {
  return has(key) ? requests_.front().fields.at(key).value : 0;
}

explain::Field& RequestReader::set(const std::string& key, std::string name, std::uint64_t value) {
  return request().fields[key] = {std::move(name), value};
}

explain::Field& RequestReader::set_address(const std::string& key, std::string name, std::uint64_t address) {
  return request().fields[key] = {std::move(name), address, place_address(address, state::next_tick())};
}

void RequestReader::set_limit(const std::string& key, std::string_view name, int attribute) {
  const auto limit =
      driver::device_attribute(static_cast<CUdevice_attribute>(attribute), state::current_device());
  if (limit) set(key, "the GPU's " + std::string(name), *limit);
}

void RequestReader::alias(const std::string& key, std::initializer_list<std::string> parameters) {
  const auto* found = std::ranges::find_if(parameters, [&](const std::string& each) { return has(each); });
  if (found != parameters.end()) set(key, requests_.front().fields.at(*found).name, (*this)[*found]);
}

void RequestReader::alias_address(const std::string& key, std::initializer_list<std::string> parameters) {
  const auto* found = std::ranges::find_if(parameters, [&](const std::string& each) { return has(each); });
  if (found != parameters.end()) set_address(key, requests_.front().fields.at(*found).name, (*this)[*found]);
}

bool may_break_rule(int code) {
  constexpr std::array kOfState = {CUDA_ERROR_NOT_INITIALIZED, CUDA_ERROR_DEINITIALIZED,
                                   CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_CONTEXT_IS_DESTROYED};
  return std::ranges::count(kOfState, code) == 0 && driver::find_fault(code) == nullptr &&
         !driver::is_capture_error(code);
}

std::vector<explain::Request> read_requests(std::string_view call, std::span<const Given> arguments,
                                            int code) {
  RequestReader in(call, arguments, code);
  for (const Reading& each : kReadings) {
    if (!in.is(each.calls)) continue;
    const driver::RelaxedCapture relaxed;
    each.read(in);
  }
  return std::move(in).finish();
}

void complete_requests(std::vector<explain::Request>& requests, Places& places) {
  for (explain::Request& request : requests) {
    for (auto& [key, field] : request.fields) {
      if (!field.where) continue;
      places.add(*field.where);
      // Each name takes a pass over a file's symbols, which is too much for the entries of a batch.
      if (&request == &requests.front()) name_variable(field);
    }
  }
}

}  // namespace cudatrace::evidence
