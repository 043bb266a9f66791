// The program's contexts and their streams.
#pragma once

#include <functional>

#include "report/finding.h"
#include "state/stream.h"
#include "state/unknown_work.h"

namespace cudatrace::state {

struct Context : std::enable_shared_from_this<Context> {
  CUcontext handle = nullptr;
  int device = 0;
  bool primary = true;  // false if made by cuCtxCreate, which a device reset leaves alone
  StackId first_used = StackId::none;
  int first_thread = 0;
  std::atomic<bool> fault_reported = false;
  std::atomic<bool> ended = false;
  std::atomic<int> retains = 0;
  std::atomic<bool> launches_from_device = false;  // it has had a graph that its kernels may launch

  // Set before the context is listed. Null where the kernels could not be loaded.
  CUfunction mark_kernel = nullptr;
  CUfunction clear_kernel = nullptr;
  CUfunction hold_kernel = nullptr;
  bool programmatic_launch = false;
  unsigned multiprocessors = 1;  // the marker kernel needs a block for each

  // Whether its launches are followed by the driver's counters. Once it is no longer so, that is for good.
  std::atomic<bool> has_counters = false;
  driver::StreamLayout stream_layout;
  std::shared_ptr<MarkerWords> trial_words;  // a test kernel that came too late may still write to them

  std::mutex pages_mutex;
  std::vector<std::shared_ptr<MarkerPages>> pages;

  // Null if the pinned pages have no room.
  std::shared_ptr<MarkerWords> take_words(std::size_t count);
  void trust_counters(const driver::StreamLayout& layout);
  void distrust_counters(std::string_view reason);
};

std::shared_ptr<Context> find_context(CUcontext handle);
// Returns the one that is listed, which is another if another thread was first.
std::shared_ptr<Context> add_context(std::shared_ptr<Context> context);
std::vector<std::shared_ptr<Context>> all_contexts();
// Forgets a context that has been destroyed, with its streams.
void remove_context(const Context& context);

// Finds the streams that threads share. A per-thread stream is known to its thread alone.
std::shared_ptr<Stream> find_stream(CUcontext context, CUstream handle);
std::shared_ptr<Stream> add_stream(std::shared_ptr<Stream> stream);
void close_stream(CUstream handle);
// Closed streams too, while they have work.
std::vector<std::shared_ptr<Stream>> all_streams();

// Changes when a handle may have come to mean another stream.
constinit inline std::atomic<std::uint64_t> stream_generation = 0;

}  // namespace cudatrace::state
