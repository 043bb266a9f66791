// Gathers what is known of a crash on the host, in steps that each leave a usable Crash. It never asks the
// driver, whose locks the thread may hold.
#pragma once

#include "explain/host_crash.h"
#include "processor/signal_frame.h"

namespace cudatrace::evidence {

class CrashReader {
 public:
  // `frame` is that of the signal which ends the process.
  explicit CrashReader(processor::SignalFrame frame);

  // A handler such as faulthandler's or a JVM's raises a signal of its own for the one that it got.
  void find_first_signal();
  void take_stack();
  void read_surroundings();
  void look_up_places();

  explain::Crash& crash() { return crash_; }
  std::uintptr_t stack_pointer() const { return frame_.resumed().stack_pointer; }

 private:
  void take_fault(int signal, std::optional<std::uintptr_t> address);

  processor::SignalFrame frame_;
  explain::Crash crash_;
};

}  // namespace cudatrace::evidence
