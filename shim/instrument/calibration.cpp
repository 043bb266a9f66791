#include "instrument/calibration.h"

#include <array>

#include "base/memory.h"
#include "base/options.h"
#include "base/poll.h"
#include "driver/scopes.h"
#include "state/startup.h"

namespace cudatrace::instrument {
namespace {

// Other processes may have the GPU for a time slice each.
constexpr Seconds kPatience{0.1};

constexpr std::string_view kUnknownLayout = "the driver's record of a launch has an unknown layout";
constexpr std::string_view kWrongValues = "the driver's counters did not follow a test kernel";
constexpr std::string_view kNoTest =
    "a test kernel did not run when it should, as under a profiler or on a busy GPU";

// Two launches of a kernel that runs until it is released, and counts each time that it begins and ends.
class Trial {
 public:
  explicit Trial(state::Context& context) : context_(context), words_(*context.trial_words) {
    CT_DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING);
  }
  ~Trial() {
    release();
    if (stream_ != nullptr) CT_DRIVER(cuStreamDestroy)(stream_);
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  std::string_view run() {
    if (stream_ == nullptr) return kNoTest;
    const auto layout = state::find_layout(context_.handle, stream_);
    if (!layout) return kUnknownLayout;
    std::array<state::Count, 2> counts;
    for (state::Count& count : counts) {
      if (!launch() || steps() > kFirstRuns) return kNoTest;
      const auto found = counters_.last_launch(*layout, context_.handle, stream_);
      if (!found) return kUnknownLayout;
      counters_.expect(count = *found);
    }
    if (!counts[1].own) return kUnknownLayout;
    const std::string_view problem = watch(counts[0], counts[1]);
    if (problem.empty()) context_.trust_counters(*layout);
    return problem;
  }

 private:
  static constexpr std::uint32_t kFirstRuns = 1;
  static constexpr std::uint32_t kBothEnded = 4;

  std::string_view watch(state::Count first, state::Count second) {
    if (!poll_until(kPatience, [&] { return steps() >= kFirstRuns; })) return kNoTest;
    const bool right_while_held =
        look() && counters_.started(first) && !counters_.finished(first) && !counters_.started(second);
    if (steps() != kFirstRuns) return kNoTest;
    release();
    if (!right_while_held) return kWrongValues;
    const bool finished = poll_until(kPatience, [&] { return look() && counters_.finished(second); });
    if (!finished) return steps() == kBothEnded ? kWrongValues : kNoTest;
    return steps() == kBothEnded && look() && counters_.finished(first) ? "" : kWrongValues;
  }

  bool launch() {
    CUdeviceptr word = words_.address(0);
    std::array<void*, 1> arguments = {&word};
    return CT_DRIVER(cuLaunchKernel)(context_.hold_kernel, 1, 1, 1, 1, 1, 1, 0, stream_, arguments.data(),
                                     nullptr) == CUDA_SUCCESS;
  }
  bool look() { return counters_.look(state::Access::careful); }
  std::uint32_t steps() const { return words_.read(0); }
  void release() { words_.write(1, 1); }

  state::Context& context_;
  state::MarkerWords& words_;
  CUstream stream_ = nullptr;
  state::Counters counters_;
};

}  // namespace

std::string_view calibrate(state::Context& context) {
  if (!options().marker_kernels) return "CUDATRACE_MARKER_KERNELS=0 rules out the test kernel";
  if (state::startup() != nullptr && state::startup()->launches_block) return "CUDA_LAUNCH_BLOCKING is set";
  // The watchdog must not open descriptors.
  if (reading_memory_takes_a_pipe()) return "this process may not call process_vm_readv";
  context.trial_words = context.take_words(state::Stream::kLanes);
  if (context.hold_kernel == nullptr || !context.trial_words) return "the test kernel could not be loaded";
  const driver::RelaxedCapture relaxed;
  return Trial(context).run();
}

}  // namespace cudatrace::instrument
