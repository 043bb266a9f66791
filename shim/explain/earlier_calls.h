// What earlier calls did to the handles and the capture that a failed call names.
#pragma once

#include <optional>
#include <vector>

#include "driver/objects.h"
#include "explain/site.h"

namespace cudatrace::explain {

struct Handle {
  driver::Object kind = driver::Object::none;
  driver::Fate fate = driver::Fate::unknown;
  std::uint64_t value = 0;
  bool implied = false;       // the thread's current context, or a default stream of it
  std::uint64_t context = 0;  // that it belongs to, if it is alive and has one
  int device = 0;             // of that context
  Site made;                  // or exported
  Site ended;
};

// A stream that has joined a capture by waiting for one of its events.
struct Branch {
  Site forked;
  std::uint64_t stream = 0;
  std::string work;  // the last on it: a kernel's whole name, or a call's
  bool kernel = false;
  Site queued;
};

// The last cudaEventRecord of an event.
struct Recording {
  Site site;
  bool captured = false;
  bool capture_ended = false;
  Site capture;  // where that began
};

struct CaptureLinks {
  std::optional<Recording> recording;  // of the call's event
  Site forked;                         // where the call's stream joined a capture of another stream
  Site begun;                          // the capture that the call's stream is in
  std::vector<Branch> unjoined;
  std::string destructor;  // that made the call
  bool in_python = false;  // where that may be the garbage collector's doing
};

struct EarlierCalls {
  std::vector<Handle> handles;
  CaptureLinks capture;
};

}  // namespace cudatrace::explain
