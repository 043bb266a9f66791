#include "diagnose/refused_tensors.h"

#include <utility>

#include "base/loaded.h"
#include "diagnose/diagnose.h"
#include "diagnose/pending.h"
#include "state/thread.h"

namespace cudatrace::diagnose {
namespace {

struct LastRefusal {
  std::shared_ptr<const evidence::Refusal> refusal;
  std::uint64_t progress = 0;  // once this has moved, PyTorch has got its memory after all
};

}  // namespace

bool awaits_pytorch(const std::shared_ptr<const evidence::Refusal>& refusal) {
  if (!refusal->shortage || !refusal->shortage->by_pytorch || refusal->tensor) return false;
  PerThread<LastRefusal>::get() = {refusal, state::Thread::current().progress()};
  return true;
}

void tensor_refused(explain::TensorRequest request, const void* caller) {
  const LastRefusal last = std::exchange(PerThread<LastRefusal>::get(), {});
  request.asked_driver = last.refusal && last.progress == state::Thread::current().progress();
  evidence::Refusal refusal;
  if (request.asked_driver) {
    refusal = *last.refusal;
    refusal.replaces = take_first_try(evidence::attempt_of(refusal)).value_or(FindingNumber::none);
  } else {
    refusal.code = CUDA_ERROR_OUT_OF_MEMORY;
    refusal.traits = driver::traits(driver::Trait::allocates);
    refusal.caller = path_at(caller);
  }
  refusal.site = {stack::capture()};
  refusal.tensor = request;
  refusal.bytes = request.bytes;  // the driver was asked for a whole block, or for a piece
  // PyTorch has taken the error from cudart.
  refusal.runtime_path.clear();
  call_failed({nullptr, refusal.code, refusal.site.stack}, [&] { return refusal; });
}

}  // namespace cudatrace::diagnose
