// Which rank of a job this process is, by its launcher's variables.
#include <array>
#include <charconv>

#include "base/text.h"
#include "report/process.h"

namespace cudatrace::report {
namespace {

std::optional<int> number_in(const char* name) {
  const std::string text(trim(variable(name)));
  int number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec != std::errc{} || *result.ptr != '\0' || number < 0) return std::nullopt;
  return number;
}

// A batch script and all its children have SLURM_PROCID=0, but no step unless srun started them. The steps
// that Slurm makes for itself have numbers beyond an int. A task's own workers inherit its number too.
bool is_slurm_task() {
  const int task = number_in("SLURM_PROCID").value_or(0);
  const bool in_step = task != 0 || number_in("SLURM_STEP_ID") || number_in("SLURM_STEPID");
  return in_step && number_in("LOCAL_RANK").value_or(0) <= number_in("SLURM_LOCALID").value_or(task);
}

// Only there is a rank on the node also a rank in the job.
bool is_on_first_node() {
  for (const char* name : {"NODE_RANK", "GROUP_RANK", "SLURM_NODEID"}) {
    if (number_in(name).value_or(0) != 0) return false;
  }
  return true;
}

struct Launcher {
  const char* name;
  const char* rank;
  const char* size;
  bool (*applies)() = nullptr;
};

// Innermost first: torchrun under srun has both sets.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"torchrun", "RANK", "WORLD_SIZE"},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MPI", "PMI_RANK", "PMI_SIZE"},
    {"Slurm", "SLURM_PROCID", "SLURM_NTASKS", is_slurm_task},
    {"LOCAL_RANK", "LOCAL_RANK", "WORLD_SIZE", is_on_first_node},
});

}  // namespace

void set_rank(ProcessRecord& process) {
  for (const Launcher& launcher : kLaunchers) {
    const std::optional<int> rank = number_in(launcher.rank);
    if (!rank || (launcher.applies != nullptr && !launcher.applies())) continue;
    process.rank = rank;
    process.launcher = launcher.name;
    process.world_size = number_in(launcher.size);
    return;
  }
}

}  // namespace cudatrace::report
