// The failures that healthy programs have too.
#include <algorithm>

#include <cuda.h>

#include "base/text.h"
#include "driver/errors.h"
#include "explain/explain.h"
#include "explain/library_rules.h"
#include "explain/rules.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using driver::Trait;

// These are answers, whichever call gives them.
constexpr std::array kAnswers = {CUDA_ERROR_NOT_READY, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
                                 CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE,
                                 CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE};

// cudart makes a call, and only if that fails for want of a context does it make one and try again.
bool is_lazy_start(const Failure& failure) {
  return failure.caller_has_runtime && !names_dead_handle(failure) &&
         (failure.code == CUDA_ERROR_NOT_INITIALIZED || failure.code == CUDA_ERROR_INVALID_CONTEXT ||
          failure.code == CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

// Frameworks make calls during exit knowingly, and a static cudart's own clean-up does too.
bool is_expected_at_exit(const Failure& failure) {
  return failure.author != Owner::user || (failure.caller_has_runtime && failure.has(Trait::cleans_up));
}

// Libraries load images for every GPU, or ask after kernels, and drop what does not fit.
bool is_trial_of_code(const Failure& failure) {
  if (failure.has(Trait::loads_code) && failure.code == CUDA_ERROR_NO_BINARY_FOR_GPU)
    return failure.other_code_fits || failure.by_nvidia_library;
  return failure.by_nvidia_library && !failure.launch && failure.other_code_fits;
}

// Frameworks try optional features and attributes of newer drivers, and the driver logs for calls of theirs
// that we never see.
bool is_trial_of_feature(const Failure& failure) {
  return failure.caller_owner != Owner::user &&
         (failure.code == CUDA_ERROR_NOT_SUPPORTED || failure.call.name.empty() || tries_attribute(failure));
}

// During exit, a library's own destructors or CUDA's may have come first.
bool is_late_clean_up(const LibraryCall& call) {
  return contains(call.name, "Destroy") || !blames_arguments(call);
}

}  // namespace

bool tries_attribute(const Failure& failure) {
  return failure.code == CUDA_ERROR_INVALID_VALUE &&
         failure.attribute > CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE;
}

bool is_answer(const Failure& failure) {
  return failure.is_answer || std::ranges::count(kAnswers, failure.code) != 0 || is_lazy_start(failure);
}

bool tries_library(const Failure& failure) {
  const auto& call = failure.library;
  if (!call || broken_rule(*call)) return false;
  // Frameworks time each algorithm or plan, and pass over those that fail in any way.
  const bool times = failure.author == Owner::framework &&
                     (call->find({"algo"}) != nullptr || call->name == "cudnnBackendExecute");
  // The user's next source is seldom another try at the one that failed.
  const bool probes_compiler = call->compiles && failure.author != Owner::user;
  return times || probes_compiler || call->searches || is_unsupported(*call);
}

bool is_routine(const Failure& failure) {
  if (failure.library) return failure.is_answer || (failure.exiting && is_late_clean_up(*failure.library));
  if (failure.capture || failure.shortage) return false;
  if (failure.code == CUDA_ERROR_DEINITIALIZED) return is_expected_at_exit(failure);
  // A child that ends runs the clean-up that it inherited, and any child may ask whether a pointer is CUDA's.
  if (failure.code == CUDA_ERROR_NOT_INITIALIZED && failure.forked_from != 0)
    return failure.exiting || failure.has(Trait::asks_pointer);
  if (driver::is_image_error(failure.code)) return is_trial_of_code(failure);
  if (failure.verdict || may_be_overlooked(failure)) return false;
  if (!failure.by_nvidia_library && bad_device(failure)) return false;
  return is_answer(failure) || is_trial_of_feature(failure) || (failure.by_nvidia_library && !failure.launch);
}

bool never_matters(const Failure& failure) {
  return failure.exiting || failure.by_nvidia_library || failure.code == CUDA_ERROR_DEINITIALIZED ||
         is_lazy_start(failure) || driver::is_image_error(failure.code) || failure.has(Trait::names_error);
}

Finding routine_note(const Failure& failure) {
  return note_on(failure, failure.library ? FindingId::library_error : FindingId::api_error,
                 describe_failure(failure, failure.call.name),
                 "Programs usually expect and handle this, so it matters only if yours failed just after.");
}

}  // namespace cudatrace::explain
