#include "replay/child.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>
#include <thread>

#include <sys/prctl.h>
#include <unistd.h>

#include "base/poll.h"
#include "base/text.h"
#include "child/checked_call.h"
#include "command.h"
#include "driver/errors.h"
#include "evidence/driver_readings.h"
#include "evidence/overhearing.h"
#include "image/elf.h"
#include "replay/core_dump.h"
#include "replay/exit_barrier.h"
#include "replay/fit.h"
#include "replay/outcome.h"
#include "replay/variables.h"
#include "snapshot/reader.h"

namespace cudatrace::replay {
namespace {

using End = Outcome::End;

struct Task {
  std::string answer;
  std::string folder;
  int launch = 0;
  int seconds = 0;
  bool make_do = false;
  std::string dump;  // where the driver has been told to write one
  bool exit_barrier = false;
};

// Leaves at once, since a kernel may still be running. Only the first thread to come gets its say.
[[noreturn]] void answer_and_exit(const std::string& path, const std::string& text) {
  static std::mutex first;
  first.lock();
  const bool written = (std::ofstream(path) << text << std::flush).good();
  _exit(written ? 0 : 1);
}

void start_driver() {
  if (!tools::load_driver()) throw std::runtime_error("libcuda.so.1 does not load");
  evidence::overhear_driver();
  CT_CHECKED(cuInit, 0);
}

CUdevice enter_gpu() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CT_CHECKED(cuDeviceGet, &device, 0);
  CT_CHECKED(cuDevicePrimaryCtxRetain, &context, device);
  CT_CHECKED(cuCtxSetCurrent, context);
  return device;
}

void set_limits(const std::vector<snapshot::Setting>& limits, Outcome& outcome) {
  for (const auto& [id, value] : limits) {
    std::size_t now = 0;
    if (id >= CU_LIMIT_MAX) continue;
    const auto limit = static_cast<CUlimit>(id);
    if (CT_DRIVER(cuCtxGetLimit)(&now, limit) == CUDA_SUCCESS && now == value) continue;
    if (CT_DRIVER(cuCtxSetLimit)(limit, value) != CUDA_SUCCESS)
      outcome.lacks.push_back(fmt::format("the driver refused {} for cudaLimit {}", format_count(value), id));
  }
}

// The launch's own module comes first. The others matter only for pointers to their variables.
std::vector<LoadedModule> load_modules(const snapshot::Snapshot& snapshot, const snapshot::Launch& launch,
                                       CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    return driver::device_attribute(which, device).value_or(0);
  };
  const image::Host host{attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                         driver::version()};
  const snapshot::Module& own = snapshot.modules[launch.module];
  const CodeChoice choice = choose_code(own, host);
  if (choice.code == nullptr) throw std::runtime_error("its code " + choice.obstacle);
  std::vector<LoadedModule> loaded{{&own}};
  CT_CHECKED(cuModuleLoadData, &loaded.front().handle, choice.code->c_str());
  for (const snapshot::Module& other : snapshot.modules) {
    const std::string* code =
        &other == &own || other.variables.empty() ? nullptr : choose_code(other, host).code;
    CUmodule handle = nullptr;
    if (code != nullptr && CT_DRIVER(cuModuleLoadData)(&handle, code->c_str()) == CUDA_SUCCESS)
      loaded.push_back({&other, handle});
  }
  return loaded;
}

// An attribute that is refused and matters makes the launch fail, which is reported.
CUfunction prepare_kernel(CUmodule module, const snapshot::Launch& launch) {
  CUfunction kernel = nullptr;
  CT_CHECKED(cuModuleGetFunction, &kernel, module, launch.kernel.c_str());
  const auto set = [&](std::uint32_t id, std::uint64_t value) {
    if (id < CU_FUNC_ATTRIBUTE_MAX)
      CT_DRIVER(cuFuncSetAttribute)(kernel, static_cast<CUfunction_attribute>(id), static_cast<int>(value));
  };
  for (const auto& [id, value] : launch.function_attributes) set(id, value);
  set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shape.shared_bytes);
  set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  return kernel;
}

// Others may hold handles and pointers of the old process, which the driver would follow.
std::vector<CUlaunchAttribute> attributes_of(const snapshot::Launch& launch) {
  constexpr std::array kPlain = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                 CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
                                 CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT};
  std::vector<CUlaunchAttribute> kept;
  for (const LaunchAttribute& each : launch.attributes) {
    for (const CUlaunchAttributeID id : kPlain) {
      if (id != each.id) continue;
      std::memcpy(&kept.emplace_back(CUlaunchAttribute{id}).value, each.value.data(), sizeof each.value);
    }
  }
  return kept;
}

CUresult start(CUfunction kernel, const snapshot::Launch& launch, std::string& arguments) {
  std::size_t bytes = arguments.size();
  std::array<void*, 5> buffer{CU_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                              &bytes, CU_LAUNCH_PARAM_END};
  void** extra = arguments.empty() ? nullptr : buffer.data();
  const auto& [grid, block, shared] = launch.shape;
  std::vector<CUlaunchAttribute> attributes = attributes_of(launch);
  if (attributes.empty()) {
    return CT_DRIVER(cuLaunchKernel)(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared,
                                     nullptr, nullptr, extra);
  }
  const CUlaunchConfig config{grid[0],  grid[1], grid[2], block[0],          block[1],
                              block[2], shared,  nullptr, attributes.data(), unsigned(attributes.size())};
  return CT_DRIVER(cuLaunchKernelEx)(&config, kernel, nullptr, extra);
}

std::string describe(AccessKind kind) {
  constexpr std::array kWords = {"a read", "a write", "an atomic", "an access"};
  return kWords.at(static_cast<std::size_t>(kind));
}

void add_readings(const explain::Readings& readings, Outcome& outcome) {
  using explain::MemorySpace;
  const auto tell = [&](std::string access) {
    if (outcome.access.empty()) outcome.access = std::move(access);
  };
  for (const explain::PageFault& each : readings.pages) {
    outcome.addresses.push_back(each.page);
    tell(fmt::format("{} in the {}page at {:#x}", describe(each.kind), each.read_only ? "read-only " : "",
                     each.page));
  }
  for (const explain::WarpError& each : readings.warps) {
    if (each.space == MemorySpace::shared || each.space == MemorySpace::local) {
      tell(fmt::format("{} at {:#x} in {} memory", describe(each.kind), each.address,
                       each.space == MemorySpace::shared ? "shared" : "local"));
    } else if (each.address != 0) {
      outcome.addresses.push_back(each.address);
      tell(fmt::format("{} at {:#x}", describe(each.kind), each.address));
    }
  }
  if (!readings.assertions.empty()) outcome.assertions = {readings.assertions.front()};
}

// Once it has dumped a fault, the driver lets a wait succeed. If the warp had ended, that may come first.
void await_dump(const std::string& path) {
  if (!poll_until(Seconds(1), [&] { return path_exists(path); })) return;
  poll_until(Seconds(30), [&] {
    const auto dump = image::Elf::open(path);
    return dump && is_whole_dump(dump->bytes());
  });
}

void run_launch(const Task& task, Outcome& outcome) {
  snapshot::Snapshot snapshot = snapshot::read(task.folder);
  const snapshot::Launch& launch = snapshot.launches.at(task.launch);
  if (task.exit_barrier) add_exit_barrier(snapshot.modules[launch.module].cubin, launch.kernel);
  AddressSpace space(plan_addresses(snapshot), task.make_do);
  start_driver();
  space.reserve();
  const CUdevice device = enter_gpu();
  space.map(device);
  outcome.lacks = space.lacks();
  set_limits(snapshot.limits, outcome);
  const std::vector<LoadedModule> modules = load_modules(snapshot, launch, device);
  CUfunction kernel = prepare_kernel(modules.front().handle, launch);

  const Restored restored = restore_variables(modules, space);
  if (!restored.missing.empty()) {
    outcome.lacks.push_back(fmt::format("{} could not be restored, such as {}",
                                        counted(restored.missing.size(), "variable"),
                                        restored.missing.front()));
  }
  snapshot::read_memory(task.folder, snapshot, [&](std::uint64_t address, std::span<char> piece) {
    restored.moves.apply(address, piece);
    space.fill(address, piece);
  });
  space.protect();
  std::string arguments = launch.arguments;
  restored.moves.apply(0, arguments);

  std::thread([task, late = outcome]() mutable {
    std::this_thread::sleep_for(std::chrono::seconds(task.seconds));
    late.end = End::timed_out;
    answer_and_exit(task.answer, encode(late));
  }).detach();
  CUresult result = start(kernel, launch, arguments);
  if (result == CUDA_SUCCESS) result = CT_DRIVER(cuStreamSynchronize)(nullptr);
  if (driver::find_fault(result) == nullptr) tools::require_success("the launch", result);
  outcome.end = result == CUDA_SUCCESS ? End::clean : End::faulted;
  outcome.error = result;
  if (result != CUDA_SUCCESS) add_readings(evidence::read_fault(result), outcome);
  for (std::uint64_t& each : outcome.addresses) each = space.original(each);
  if (result == CUDA_SUCCESS && !task.dump.empty()) await_dump(task.dump);
}

int run(const Task& task) {
  // Under compute-sanitizer this is no child of the command, which may be killed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Outcome outcome;
  try {
    run_launch(task, outcome);
  } catch (const AddressesTaken& taken) {
    outcome = {End::addresses_taken, taken.what()};
  } catch (const snapshot::Refusal& refusal) {
    outcome = {End::not_run, fmt::format("the snapshot {}", refusal.what())};
  } catch (const std::exception& error) {
    outcome = {End::not_run, error.what()};
  }
  answer_and_exit(task.answer, encode(outcome));
}

const tools::Command kRunLaunchCommand(
    kRunLaunch, "", [](tools::Arguments& arguments) -> tools::Command::Run {
      auto task = std::make_shared<Task>();
      arguments.option("answer", task->answer, "The file for the outcome", true);
      arguments.option("folder", task->folder, "The snapshot", true);
      arguments.option("launch", task->launch, "Which of its launches, from 0", true);
      arguments.option("seconds", task->seconds, "How long it may run", true);
      arguments.flag("--make-do", task->make_do, "Move memory whose addresses cannot be had");
      arguments.flag("--exit-barrier", task->exit_barrier,
                     "Make warps wait for their errors before they end");
      arguments.option("--dump", task->dump, "The core dump to wait for");
      return [task] { return run(*task); };
    });

const tools::Command kListGpusCommand(kListGpus, "", [](tools::Arguments& arguments) -> tools::Command::Run {
  auto answer = std::make_shared<std::string>();
  arguments.option("answer", *answer, "The file for the list", true);
  return [answer]() -> int { answer_and_exit(*answer, tools::encode(tools::take_inventory())); };
});

}  // namespace
}  // namespace cudatrace::replay
