// Hooks on the calls that hand out the driver's functions.
#include "base/loaded.h"
#include "diagnose/diagnose.h"
#include "interpose/hook.h"
#include "interpose/targets.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

// cudart asks the driver these inside nearly every call. If one fails, a shared cudart's own call shows that.
bool is_runtime_getter(std::string_view name, const void* caller) {
  const auto entries = entries_with_base(name);
  return !entries.empty() && entries.front().group == Group::ContextGetter &&
         is_library_of(Family::runtime, path_at(caller));
}

void wrap_result(Call& call, view::Lookup lookup) {
  const char* name = lookup.symbol();
  void** function = lookup.function();
  if (!call.ok() || name == nullptr || function == nullptr || *function == nullptr) return;
  if (!is_runtime_getter(name, call.caller)) *function = wrap_driver_function(name, *function);
}

void after_get_proc_address(Call& call, view::Lookup lookup) {
  wrap_result(call, lookup);
  if (call.outermost) diagnose::check_runtime_version(lookup.version(), call.caller);
}

// Every cudart asks for this table straight after cuInit. We only watch: the tables are private.
void after_get_export_table(Call& call, view::ExportTable table) {
  constexpr std::array<unsigned char, 4> kRuntimeTable = {0x6b, 0xd5, 0xfb, 0x6c};
  if (call.ok() && std::memcmp(table.id(), kRuntimeTable.data(), kRuntimeTable.size()) == 0)
    state::add_runtime_file(call.caller);
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::LookupInDriver, nullptr, after_get_proc_address>(Hook::kPlumbing),
    hook<view::LookupInRuntime, nullptr, wrap_result>(),
    hook<view::ExportTable, nullptr, after_get_export_table>(Hook::kPlumbing),
});

}  // namespace

std::span<const Hook> lookup_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
