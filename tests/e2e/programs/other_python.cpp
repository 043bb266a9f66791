// Passes for a CPython of the version that the argument gives, and makes a call that fails.
#include <cuda.h>

#include "scenario.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* Py_GetVersion() { return argument(); }

extern "C" void _PyEval_EvalFrameDefault() {
  CUdevice device = 0;
  cuInit(0);
  SHOW(cuDeviceGet(&device, 99));
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

SCENARIO(fails_in_other_python) { _PyEval_EvalFrameDefault(); }
