// cudatrace inspect: says whether the device code in some files can run on a GPU, without running it.
#include <memory>

#include <fmt/core.h>

#include "command.h"
#include "inspection.h"
#include "report/render.h"

namespace cudatrace::inspect {
namespace {

struct CommandLine {
  std::vector<std::string> paths;
  std::vector<std::string> gpus;
  std::string driver;
  bool json = false;
  Request request;
};

int run(CommandLine& line) {
  Request& request = line.request;
  request.machine = choose_machine(line.gpus, line.driver);
  if (request.machine.overview && (request.list_kernels || request.strict)) {
    throw tools::BadInput(
        fmt::format("{} needs a GPU to judge by, and none was found here; name one with --gpu",
                    request.list_kernels ? "--kernels" : "--strict"));
  }
  const Inspection inspection = inspect_paths(line.paths, request);
  (line.json ? print_json : print_text)(inspection, request);
  std::fflush(stdout);
  for (const InputError& error : inspection.errors) {
    fmt::print(stderr, "cudatrace: {}\n", report::printable(error.name + ": " + error.message));
  }
  return static_cast<int>(status_of(inspection, request));
}

tools::Command::Run declare(tools::Arguments& arguments) {
  const auto line = std::make_shared<CommandLine>();
  arguments.option("PATH", line->paths, "Executables, libraries, fatbins, cubins, PTX, wheels or folders",
                   true);
  arguments.option(
      "--gpu", line->gpus,
      "A compute capability, such as sm_86 or 8.6; repeat it for several (default: the GPUs present)");
  arguments.option("--driver", line->driver,
                   "The driver, such as 12.4 or 550.54.14 (default: the one present or, with --gpu, any)");
  arguments.flag("--kernels", line->request.list_kernels, "List the kernels that cannot run");
  arguments.flag("--verify", line->request.verify,
                 "Unpack all the code, to find damage behind sound headers");
  arguments.flag("--strict", line->request.strict,
                 "Exit with 1 also for the verdicts \"in part\" and \"unknown\"");
  arguments.flag("--json", line->json, "Print one JSON document");
  return [line] { return run(*line); };
}

const tools::Command kInspect("inspect",
                              "Say whether files can run on a GPU (exit 0: yes, 1: no, 2: bad input)",
                              declare);

}  // namespace
}  // namespace cudatrace::inspect
