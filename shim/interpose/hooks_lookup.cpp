// Hooks on the calls that hand out the driver's functions.
#include <algorithm>

#include "base/loaded.h"
#include "diagnose/diagnose.h"
#include "interpose/call.h"
#include "interpose/targets.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

// cudart asks the driver these inside nearly every call. If one fails, a shared cudart's own call shows that.
bool is_runtime_getter(std::string_view name, const void* caller) {
  constexpr std::array kGetters = {"cuCtxGetCurrent", "cuCtxGetDevice", "cuCtxGetId",
                                   "cuDevicePrimaryCtxGetState"};
  return std::ranges::count(kGetters, name) != 0 && is_runtime(path_at(caller));
}

void wrap_result(Call& call) {
  const auto* name = call.get<const char*>(0);
  auto** function = call.get<void**>(1);
  if (!call.ok() || name == nullptr || function == nullptr || *function == nullptr) return;
  if (!is_runtime_getter(name, call.caller)) *function = wrap_driver_function(name, *function);
}

void after_get_proc_address(Call& call) {
  wrap_result(call);
  if (!call.outermost) return;
  diagnose::check_runtime_version(call.get<int>(2), call.caller);
}

// Every cudart asks for this table straight after cuInit. We only watch: the tables are private.
void after_get_export_table(Call& call) {
  constexpr std::array<unsigned char, 4> kRuntimeTable = {0x6b, 0xd5, 0xfb, 0x6c};
  const auto* id = call.get<const CUuuid*>(1);
  if (call.ok() && std::memcmp(id, kRuntimeTable.data(), kRuntimeTable.size()) == 0)
    state::add_runtime_file(call.caller);
}

constexpr auto kHooks = std::to_array<Hook>({
    {.name = "cuGetProcAddress", .after = after_get_proc_address, .traits = Hook::kPlumbing},
    {.name = "cuGetExportTable", .after = after_get_export_table, .traits = Hook::kPlumbing},
    {.name = "cudaGetDriverEntryPoint*", .after = wrap_result},
});

}  // namespace

std::span<const Hook> lookup_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
