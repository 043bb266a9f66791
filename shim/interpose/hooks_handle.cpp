// Hooks on the calls that are of interest only for the handle that they make.
#include "driver/scopes.h"
#include "interpose/handles.h"
#include "interpose/hook.h"
#include "state/events.h"

namespace cudatrace::interpose {
namespace {

using driver::Object;

void after_new_stream(Call& call, view::NewStream stream) {
  if (!call.ok()) return;
  CUcontext context = nullptr;
  CT_DRIVER(cuStreamGetCtx)(*stream.made(), &context);
  state::add_object(Object::stream, *stream.made(), {.context = context, .made = call.stack});
}

void after_new_event(Call& call, view::NewEvent event) {
  if (!call.ok()) return;
  state::forget_event(*event.made());  // one that died with its context may have had this handle
  state::add_object(
      Object::event, *event.made(),
      {.context = driver::current_context(), .made = stack_of_event_call(call), .flags = event.flags()});
}

void after_new_graph(Call& call, view::NewGraph graph) {
  if (call.ok()) state::add_object(Object::graph, *graph.made(), {.made = call.stack});
}

void after_export(Call& call, view::ExportMemory exported) {
  if (call.ok()) add_export(exported.made());
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::NewStream, nullptr, after_new_stream>(Hook::kStack),
    hook<view::NewEvent, nullptr, after_new_event>(),
    hook<view::NewGraph, nullptr, after_new_graph>(Hook::kStack),
    hook<view::ExportMemory, nullptr, after_export>(),
});

}  // namespace

std::span<const Hook> handle_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
