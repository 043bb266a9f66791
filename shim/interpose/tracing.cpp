#include "interpose/tracing.h"

#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "evidence/records.h"
#include "explain/argument_values.h"
#include "interpose/call_places.h"
#include "interpose/decode.h"
#include "report/trace.h"
#include "stack/model.h"
#include "state/modules.h"

namespace cudatrace::interpose {
namespace {

struct TracedLaunch {
  std::uint64_t number = 0;
  const state::Kernel* kernel = nullptr;
  std::vector<std::string> arguments;
};

struct HiddenArguments {
  PointerMap<const state::Kernel*, std::size_t> by_kernel;
};

std::size_t added_by_triton(const state::Kernel* kernel) {
  const auto [count, is_new] = PerThread<HiddenArguments>::get().by_kernel.try_emplace(kernel);
  if (is_new) count.value() = stack::triton_arguments(stack::capture());
  return count->second;
}

TracedLaunch& last_launch() { return PerThread<TracedLaunch>::get(); }

}  // namespace

void begin_trace(Call& call) {
  last_launch() = {};
  call.start_ns = trace::now_ns();
}

void trace_launch(const Call& call, const state::Work& work) {
  explain::Work record = evidence::record_of(work);
  evidence::add_argument_bytes(record, work);
  if (!record.arguments.empty()) evidence::drop_last_arguments(record, added_by_triton(work.kernel));
  last_launch() = {call.launch, work.kernel, explain::argument_values(record)};
}

void write_trace(const Call& call, std::uint64_t end_ns) {
  TracedLaunch& launch = last_launch();
  trace::record({.name = std::string(call.entry.base),
                 .arguments = decode_arguments(call),
                 .kernel = launch.kernel != nullptr ? launch.kernel->name : "",
                 .launch = launch.number,
                 .code = call.code(),
                 .error = call.ok() ? "" : error_name(call),
                 .duration_ns = end_ns - call.start_ns,
                 .kernel_arguments = std::move(launch.arguments),
                 .place = quick_place(stack::capture(), launch.kernel)},
                call.start_ns);
}

}  // namespace cudatrace::interpose
