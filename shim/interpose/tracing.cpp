#include "interpose/tracing.h"

#include "base/per_thread.h"
#include "evidence/records.h"
#include "explain/argument_values.h"
#include "interpose/call_places.h"
#include "interpose/decode.h"
#include "report/trace.h"
#include "state/modules.h"

namespace cudatrace::interpose {
namespace {

struct TracedLaunch {
  std::uint64_t number = 0;
  const state::Kernel* kernel = nullptr;
  std::vector<std::string> arguments;
};

TracedLaunch& last_launch() { return PerThread<TracedLaunch>::get(); }

}  // namespace

void begin_trace(Call& call) {
  last_launch() = {};
  call.start_ns = trace::now_ns();
}

void trace_launch(const Call& call, const state::Work& work) {
  explain::Work record = evidence::record_of(work);
  evidence::add_argument_bytes(record, work);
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
