// What the hooks tell the diagnosis. This layer gathers, explains, holds back and publishes, the last
// outside every lock.
#pragma once

#include <functional>

#include "base/guard.h"
#include "evidence/refusal.h"

namespace cudatrace::diagnose {

// Failures of one entry point with one error and stack are all routine, or none is.
struct CallKey {
  const void* entry = nullptr;
  int code = 0;
  StackId stack = StackId::none;

  auto operator<=>(const CallKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// `describe` is not called for a routine failure that this thread has had before.
void call_failed(const CallKey& key, const std::function<evidence::Refusal()>& describe);

// PyTorch, at `caller`, is about to raise an error for want of memory.
void tensor_refused(explain::TensorRequest request, const void* caller);

// While this is set, the thread's calls that succeed are to be told: one may retry a failure.
CT_THREAD_LOCAL inline bool following = false;
void call_succeeded(std::string_view name, driver::Traits traits,
                    const std::function<explain::Attempt()>& describe);

// A check of the last error of the cudart at `runtime` has returned `code`.
void last_error_read(const std::string& runtime, const std::string& check, int code, bool clears);
// The program asks for an error's name to print it, often just before it aborts.
void error_named(int code);

// Reports a fault once, however many calls fail after it. `noticed` is the call that returned the error, or
// null if cudatrace found it by itself.
void report_fault(int code, const explain::Failure* noticed);
// The finding that already covers every context, or none.
FindingNumber standing_fault();
// For a build that records evidence as test data.
using Observer = void(const explain::Evidence& evidence);
constinit inline Observer* evidence_observer = nullptr;

// `work` ran on `stream`, which is not capturing, while some capture is in progress.
void check_escape(const state::Work& work, CUstream stream, const std::string& caller);
// Call when the program goes on to use a GPU. A change that is meant for a child process is undone or
// followed by no such use, and so draws nothing.
void check_environment();

// Judges each loaded file that has not been judged, against the GPUs in use.
void check_loaded_files();
// A context has appeared on this GPU.
void device_in_use(int ordinal);
// `requester` is about to open this library.
void library_wanted(const std::string& name, const void* requester);
// `message` is what dlerror told `requester`.
void library_refused(std::string_view message, const std::string& requester);
// A cudart at `caller` asked for a function of this CUDA version.
void check_runtime_version(int version, const void* caller);

// Shows what has waited this long for a retry, and notes which failures the program has left behind.
void settle(double seconds);
// The process is exiting, which decides what all that is pending amounts to.
void conclude(int status);
// The same for a Python program that Ctrl-C has ended, which no failure has caused.
void conclude_interrupted();

}  // namespace cudatrace::diagnose
