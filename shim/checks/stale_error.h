// stale-error: a check of the last error picks up what an earlier, unrelated call left there.
#pragma once

#include <string>

#include "report/finding.h"

namespace cudatrace::checks {

// Each copy of cudart keeps a last error for each thread. `runtime` is the copy's path.
struct RuntimeError {
  std::string runtime;
  std::string caller;  // the file that made the call
  std::string call;
  int code = 0;
  std::string error;
  StackId stack = StackId::none;
  FindingNumber finding = FindingNumber::none;  // to replace; none if it tells more than this check can
  bool of_launch = false;
};

void remember_last_error(RuntimeError error);
// cudaGetLastError or cudaPeekAtLastError, named by `call`, has returned `code`.
void check_last_error(const std::string& runtime, const std::string& call, int code, bool clears);

}  // namespace cudatrace::checks
