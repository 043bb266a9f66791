// Stream capture, and the rules by which a call invalidates it.
#pragma once

#include <optional>

#include <pthread.h>

#include "graph.h"

namespace sim {

struct Capture {
  Graph* graph = nullptr;  // null once the capture has ended
  std::uint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  pthread_t thread{};
  std::vector<std::shared_ptr<Stream>> streams;  // the first is where it began
  bool invalidated = false;
  std::optional<std::size_t> recaptured;  // in a recapture, how many of the graph's nodes have come again
};

// Spoils the capture and fails the current call.
[[noreturn]] void invalidate(Capture& capture, CUresult code);
void forbid_while_capturing(Stream& stream);
void forbid_while_capturing(const Context& context);
// For the calls that the thread's capture mode governs, such as allocating.
void forbid_unsafe_call();

// Whether work for this stream goes into a graph. Fails if the stream can take no work now.
bool is_capturing(Stream& stream);
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& dependencies);
Node& capture_node(Stream& stream, CUgraphNodeType type);
// Queues the work or, during a capture, makes a node of it.
void dispatch(Stream& stream, CUgraphNodeType type, Work work);

}  // namespace sim
