#include "state/context.h"

#include <algorithm>
#include <map>

#include "base/per_process.h"
#include "report/report.h"
#include "state/objects.h"

namespace cudatrace::state {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Context>> contexts;
  std::vector<std::shared_ptr<Stream>> streams;
  std::map<std::pair<CUstream, CUcontext>, std::shared_ptr<Stream>> by_handle;
  std::size_t sweep_at = 0;
};

constinit PerProcess<Registry> registry;

// Only the default stream's handle means another stream in each context.
std::pair<CUstream, CUcontext> key_of(CUcontext context, CUstream handle) {
  return {handle, handle == CU_STREAM_LEGACY ? context : nullptr};
}

// Drops the closed streams whose markers have all arrived.
void sweep(Registry& all) {
  std::erase_if(all.streams, [](const auto& stream) {
    if (!stream->closed || stream->oldest_unfinished() != 0) return false;
    if (stream->unfinished_count() != 0) note_unknown_work();
    return true;
  });
  all.sweep_at = 2 * all.streams.size() + 16;
}

}  // namespace

std::shared_ptr<MarkerWords> Context::take_words(std::size_t count) {
  const std::lock_guard lock(pages_mutex);
  for (const auto& each : pages) {
    if (auto words = MarkerWords::take(each, count)) return words;
  }
  return nullptr;
}

void Context::trust_counters(const driver::StreamLayout& layout) {
  stream_layout = layout;
  has_counters = true;
}

void Context::distrust_counters(std::string_view reason) {
  if (has_counters.exchange(false)) report::record_attribution(device, "markers", reason);
}

std::shared_ptr<Context> find_context(CUcontext handle) {
  const std::lock_guard lock(registry->mutex);
  const auto found = std::ranges::find(registry->contexts, handle, &Context::handle);
  return found != registry->contexts.end() ? *found : nullptr;
}

std::shared_ptr<Context> add_context(std::shared_ptr<Context> context) {
  add_object(driver::Object::context, context->handle,
             {.made = context->first_used, .device = context->device});
  const std::lock_guard lock(registry->mutex);
  const auto found = std::ranges::find(registry->contexts, context->handle, &Context::handle);
  return found != registry->contexts.end() ? *found : registry->contexts.emplace_back(std::move(context));
}

std::vector<std::shared_ptr<Context>> all_contexts() {
  const std::lock_guard lock(registry->mutex);
  return registry->contexts;
}

void remove_context(const Context& context) {
  const std::lock_guard lock(registry->mutex);
  std::erase_if(registry->by_handle,
                [&](const auto& each) { return each.second->context.get() == &context; });
  std::erase_if(registry->streams, [&](const auto& stream) {
    if (stream->context.get() != &context) return false;
    stream->closed = true;
    stream->finished_before(next_tick());
    return true;
  });
  std::erase_if(registry->contexts, [&](const auto& each) { return each.get() == &context; });
  ++stream_generation;
}

std::shared_ptr<Stream> find_stream(CUcontext context, CUstream handle) {
  const std::lock_guard lock(registry->mutex);
  const auto found = registry->by_handle.find(key_of(context, handle));
  return found != registry->by_handle.end() ? found->second : nullptr;
}

std::shared_ptr<Stream> add_stream(std::shared_ptr<Stream> stream) {
  const std::lock_guard lock(registry->mutex);
  if (stream->handle != CU_STREAM_PER_THREAD) {
    const auto [listed, fresh] =
        registry->by_handle.emplace(key_of(stream->context->handle, stream->handle), stream);
    if (!fresh) return listed->second;
  }
  if (registry->streams.size() >= registry->sweep_at) sweep(*registry);
  return registry->streams.emplace_back(std::move(stream));
}

void close_stream(CUstream handle) {
  const std::lock_guard lock(registry->mutex);
  if (const auto listed = registry->by_handle.extract(key_of(nullptr, handle))) {
    listed.mapped()->closed = true;
    ++stream_generation;
  }
}

std::vector<std::shared_ptr<Stream>> all_streams() {
  const std::lock_guard lock(registry->mutex);
  return registry->streams;
}

}  // namespace cudatrace::state
