// A failed call as the hooks describe it, and the gathering of all else that bears on it.
#pragma once

#include "explain/retry.h"
#include "state/ledger.h"
#include "state/modules.h"

namespace cudatrace::evidence {

struct Refusal : explain::Failure {
  CUfunction function = nullptr;  // null if the runtime refused the call by itself
  std::shared_ptr<const state::Module> module;
  std::string runtime_path;  // empty unless the program called a shared cudart
  int runtime_version = 0;
  std::size_t handles = 0;     // as in an Attempt
  std::uint64_t result = 0;    // likewise
  bool inside_driver = false;  // told by the driver's log, perhaps under its locks, so it must not be called
  FindingNumber replaces = FindingNumber::none;  // a warning that foretold it
  state::Tick short_since = 0;                   // when the shortage was measured
  std::vector<state::Holder> holders;            // all that there were then

  // These name the kernel and its module, unless they are known already.
  void set_function(CUfunction handle);
  void set_host_function(const void* stub);
};

// What is true only at this moment, and what tells whether the failure is routine. Quick, since healthy
// programs get here too.
void gather(Refusal& refusal);
// Adds what takes long: source lines, other processes and the inspection of code. It may come much later.
explain::Failure complete(Refusal refusal);

// As the program knows the call: "cudaMalloc", or "cuMemAlloc (inside cublasCreate)".
std::string describe_call(const explain::Failure& failure);
explain::Attempt attempt_of(const Refusal& refusal);

}  // namespace cudatrace::evidence
