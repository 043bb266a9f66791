// A signal that ends the process: its evidence, and its explainer.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

struct Crash {
  enum class Source { fault, raised, sent };
  // Whether an error stands that may have led to it, and what the program made of that.
  enum class Earlier { none, ignored, unanswered };

  int signal = 0;
  Source source = Source::fault;
  Site site;
  std::string in_library;  // the file that it came in, unless that is the user's

  std::optional<Placement> where;
  AccessKind access = AccessKind::unknown;
  bool jumped = false;      // to that address
  bool overflowed = false;  // its stack
  bool in_free = false;     // which was given that address

  std::string message;      // the C library's, before it aborted
  bool terminated = false;  // the C++ runtime aborted

  std::string call;  // the CUDA call that it came in
  bool call_destroys = false;
  std::optional<Handle> handle;        // among that call's arguments, one that cannot be good
  std::optional<LibraryCall> library;  // the library's call that it came in

  Earlier earlier = Earlier::none;
};

Finding host_crash(const Crash& crash);

}  // namespace cudatrace::explain
