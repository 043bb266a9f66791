// Findings that no failed call and no fault is behind: their evidence, and their explainers.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

// A thread that has been inside one call for long.
struct Waiter {
  int thread = 0;
  std::string call;
  Site site;
};

// What is queued on a stream, behind work that does not end.
struct Backlog {
  Work first;
  std::size_t count = 0;
  bool has_markers = true;
};

struct StuckWork {
  std::vector<Work> stuck;  // oldest first
  std::vector<Backlog> backlogs;
  std::vector<Waiter> waiters;
  double seconds = 0;
};

struct JitCache {
  std::string folder;  // empty if the cache is turned off
  bool writable = true;
  std::uint64_t used = 0;
  std::uint64_t limit = 0;
};

// A call that has not returned, with no GPU work to blame.
struct StuckCall {
  Waiter waiter;
  double seconds = 0;
  bool blind = false;             // it waits for the GPU, and attribution is off
  std::optional<JitCache> cache;  // if the driver seems to be compiling PTX
  std::string compiling;          // the file that holds it, if known
};

Finding hang(const StuckWork& evidence);
Finding hang(const StuckCall& evidence);

// Work that ran on a stream that is not capturing, while its thread has a capture in progress.
struct Escape {
  Work work;
  Capturing capture;
  bool on_default_stream = false;
  std::string caller;
  Owner caller_owner = Owner::user;
};

bool is_alarming(const Escape& evidence);
Finding capture_escaped(const Escape& evidence);
Related beginning_of(const Capturing& capture);

// A check of the last error has picked up what an earlier, unrelated call left there.
struct StaleError {
  Failure left;
  std::string runtime;  // the path of that copy of cudart
  std::string check;
  Site checked;
  std::string kernel;  // the last one launched in between, if any
};

Finding stale_error(const StaleError& evidence);

// A variable that the driver reads once was changed afterwards.
struct LateSetting {
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> now;
  Site initialised;
  StackId noticed = StackId::none;
};

Finding env_after_init(const LateSetting& evidence);

}  // namespace cudatrace::explain
