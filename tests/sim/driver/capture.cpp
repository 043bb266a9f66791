#include "capture.h"

#include <algorithm>
#include <utility>

#include "newer_calls.h"

namespace sim {
namespace {

using Captures = std::vector<std::shared_ptr<Capture>>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// The capture that any use of this stream would entangle, if it is the legacy stream.
Capture* implicit_capture(const Stream& stream) {
  if (!stream.is_legacy()) return nullptr;
  for (const auto& capture : the<Captures>()) {
    for (const auto& member : capture->streams) {
      if (member->context == stream.context && member->is_blocking()) return capture.get();
    }
  }
  return nullptr;
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  require(implicit_capture(stream) == nullptr, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

// Whether all captured work leads to the end of the stream in which the capture began.
bool is_joined(const Capture& capture) {
  std::vector<CUgraphNode> joined = capture.streams.front()->capture_tail;
  for (const Edge& edge : capture.graph->edges) joined.push_back(edge.from);
  std::sort(joined.begin(), joined.end());
  return std::all_of(capture.graph->nodes.begin(), capture.graph->nodes.end(), [&](CUgraphNode node) {
    return std::binary_search(joined.begin(), joined.end(), node);
  });
}

constexpr auto kRecaptureFailure = static_cast<CUresult>(918);

Node& recapture_node(Capture& capture, CUgraphNodeType type) {
  const std::size_t index = (*capture.recaptured)++;
  const std::vector<Node*>& nodes = capture.graph->nodes;
  if (index >= nodes.size() || nodes[index]->type != type) invalidate(capture, kRecaptureFailure);
  return *nodes[index];
}

void begin_capture(CUstream handle, CUstreamCaptureMode mode, Graph* existing) {
  static std::uint64_t last_id = 0;
  Stream& stream = stream_at(handle);
  require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  const auto capture = std::make_shared<Capture>(
      Capture{existing != nullptr ? existing : &create<Graph>(), ++last_id, mode, pthread_self()});
  if (existing != nullptr) capture->recaptured = 0;
  the<Captures>().push_back(capture);
  join_capture(stream, capture, {});
}

}  // namespace

void invalidate(Capture& capture, CUresult code) {
  capture.invalidated = true;
  throw Failure{code};
}

void forbid_while_capturing(Stream& stream) {
  if (is_capturing(stream)) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void forbid_while_capturing(const Context& context) {
  for (const auto& capture : the<Captures>()) {
    if (capture->streams.front()->context == &context) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
  }
}

void forbid_unsafe_call() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& capture : the<Captures>()) {
    const bool own = capture->thread == pthread_self() && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    const bool global = capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture->mode;
    if (own || global) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

bool is_capturing(Stream& stream) {
  stream.context->require_healthy();
  if (Capture* capture = implicit_capture(stream)) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  require(!stream.capture || !stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return stream.capture != nullptr;
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& dependencies) {
  require(capture->graph != nullptr);
  if (stream.is_legacy()) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) {
    stream.capture = capture;
    capture->streams.push_back(stream.shared_from_this());
  }
  if (stream.capture != capture) {
    capture->invalidated = true;
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  for (CUgraphNode node : dependencies) {
    std::erase(stream.capture_tail, node);
    stream.capture_tail.push_back(node);
  }
}

Node& capture_node(Stream& stream, CUgraphNodeType type) {
  Capture& capture = *stream.capture;
  Node& node = capture.recaptured ? recapture_node(capture, type)
                                  : add_node(*capture.graph, type, stream.capture_tail);
  stream.capture_tail = {&node};
  return node;
}

void dispatch(Stream& stream, CUgraphNodeType type, Work work) {
  if (is_capturing(stream)) {
    capture_node(stream, type).work = std::move(work);
  } else {
    submit(stream, std::move(work));
  }
}

}  // namespace sim

using namespace sim;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call([&] { begin_capture(handle, mode, nullptr); });
}

CUresult cuStreamBeginRecaptureToGraph(CUstream handle, CUstreamCaptureMode mode, CUgraph graph, void*,
                                       void*) {
  return call([&] { begin_capture(handle, mode, &graph_at(graph)); });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* result) {
  return call([&] {
    const Stream& stream = stream_at(handle);
    const auto capture = stream.capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    if (capture->streams.front().get() != &stream) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    CUresult error = is_joined(*capture) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (capture->invalidated) error = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != pthread_self())
      error = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;

    for (const auto& member : std::exchange(capture->streams, {})) {
      member->capture = nullptr;
      member->capture_tail.clear();
    }
    std::erase(the<Captures>(), capture);
    Graph* graph = std::exchange(capture->graph, nullptr);
    if (error != CUDA_SUCCESS && !capture->recaptured) destroy_graph(*std::exchange(graph, nullptr));
    set_optional(result, graph);
    require(error == CUDA_SUCCESS, error);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call([&] { *status = status_of(stream_at(handle)); });
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** dependencies,
                                const CUgraphEdgeData** edge_data, size_t* count) {
  return call([&] {
    static constexpr CUgraphEdgeData kPlainEdges[256]{};
    const Stream& stream = stream_at(handle);
    *status = status_of(stream);
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    set_optional(id, stream.capture->id);
    set_optional(graph, stream.capture->graph);
    set_optional(dependencies, stream.capture_tail.data());
    set_optional(edge_data, kPlainEdges);
    set_optional(count, stream.capture_tail.size());
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { std::swap(*mode, thread_mode); });
}
