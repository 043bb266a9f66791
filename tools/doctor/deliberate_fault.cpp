#include "deliberate_fault.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <system_error>

#include <unistd.h>

#include "child/child.h"
#include "command.h"
#include "scratch_file.h"
#include "session.h"

namespace cudatrace::doctor {
namespace {

constexpr const char* kSubcommand = "deliberate-fault";

// Behaves like a careless program: it launches on and on, and looks for errors only at the end.
void commit_fault(const Scenario& scenario, int ordinal) {
  enter_gpu(ordinal);
  const Gpu gpu = tools::take_inventory().gpus.at(ordinal);
  const Module module(kernels::kFaults, gpu);
  const Kernel harmless = module["do_no_harm"];
  const Kernel harmful = module[scenario.kernel];
  const CUdeviceptr words = upload(std::vector<std::uint32_t>(2));
  CUstream stream = nullptr;
  CT_CHECKED(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const auto launch_all = [&] {
    for (int launch = 1; launch <= kLaunches; ++launch) {
      (launch == scenario.launch ? harmful : harmless).try_launch(stream, 1, words);
    }
  };
  if (scenario.in_graph) {
    CT_DRIVER(cuGraphLaunch)(capture_graph(stream, launch_all), stream);
  } else {
    launch_all();
  }
  const CUresult result = CT_DRIVER(cuStreamSynchronize)(stream);
  if (std::string_view(scenario.finding) != "gpu-fault") return require_success("waiting", result);
  if (result == CUDA_SUCCESS) throw std::runtime_error("the GPU did not notice the fault");
}

const tools::Command kDeliberateFault(
    kSubcommand, "", [](tools::Arguments& arguments) -> tools::Command::Run {
      auto chosen = std::make_shared<std::pair<std::string, int>>();
      arguments.option("scenario", chosen->first, "The fault to commit", true);
      arguments.option("device", chosen->second, "The GPU to commit it on", true);
      return [chosen] {
        const auto scenarios = all_scenarios();
        const auto scenario =
            std::ranges::find_if(scenarios, [&](const Scenario& each) { return each.name == chosen->first; });
        if (scenario == scenarios.end()) throw tools::BadInput("there is no scenario " + chosen->first);
        commit_fault(*scenario, chosen->second);
        return 0;
      };
    });

bool hangs(const Scenario& scenario) { return std::string_view(scenario.finding) == "hang"; }

// The user's own options, such as suppressions, would change what the preload says.
void forget_options() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    if (setting.starts_with("CUDATRACE_")) names.emplace_back(setting.substr(0, setting.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace

tools::ChildResult trace_scenario(const Scenario& scenario, const Gpu& gpu, std::chrono::milliseconds limit) {
  const std::string library = tools::library_path();
  // The child inherits this nameless file, and the preload reaches it through /proc.
  const tools::ScratchFile log;

  tools::ChildResult result = tools::run_in_child(
      [&]() -> std::string {
        forget_options();
        setenv("LD_PRELOAD", library.c_str(), 1);
        setenv("CUDATRACE_JSON", log.path().c_str(), 1);
        // The last line of output must be the program's own complaint, and a finding may come at exit.
        setenv("CUDATRACE_LOG", "/dev/null", 1);
        if (hangs(scenario)) setenv("CUDATRACE_HANG_SECONDS", "1", 1);
        const std::string program = executable_path();
        execl(program.c_str(), program.c_str(), kSubcommand, scenario.name,
              std::to_string(gpu.ordinal).c_str(), nullptr);
        throw std::system_error(errno, std::generic_category(), program);
      },
      limit);
  result.answer = log.contents();
  return result;
}

Row run_scenario(const Scenario& scenario, const Gpu& gpu, std::chrono::milliseconds limit, bool& hung) {
  if (hangs(scenario) && gpu.limits_kernel_time)
    return {scenario.name, Status::skipped, "it would freeze this GPU's display"};
  const tools::ChildResult result = trace_scenario(scenario, gpu, limit);
  hung = result.timed_out;
  if (!result.problem.empty()) return {scenario.name, Status::failed, "the traced program " + result.problem};
  return judge_log(scenario, result.answer);
}

}  // namespace cudatrace::doctor
