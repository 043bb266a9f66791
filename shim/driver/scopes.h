// Changes to the calling thread's driver state that are undone at the end of a scope.
#pragma once

#include "driver/driver.h"

namespace cudatrace::driver {

inline CUcontext current_context() {
  CUcontext context = nullptr;
  CT_DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

class ContextScope {
 public:
  explicit ContextScope(CUcontext context)
      : pushed_(current_context() != context && CT_DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS) {}
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) CT_DRIVER(cuCtxPopCurrent)(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_;
};

// In any other mode, pinning memory or querying a stream would break a capture in progress.
class RelaxedCapture {
 public:
  RelaxedCapture() : changed_(exchange()) {}
  ~RelaxedCapture() {
    if (changed_) exchange();
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  bool exchange() { return CT_DRIVER(cuThreadExchangeStreamCaptureMode)(&other_) == CUDA_SUCCESS; }

  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool changed_;
};

}  // namespace cudatrace::driver
