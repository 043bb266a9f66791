// Device code that cannot run, put into words: the cause with its values, and the fix that suits its owner.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "image/survey.h"
#include "machine/code_check.h"
#include "machine/code_owner.h"

namespace cudatrace::machine {

inline int capability_of(const Gpu& gpu) { return gpu.major * 10 + gpu.minor; }
// "sm_90".
inline std::string sm_name(const Gpu& gpu) { return "sm_" + std::to_string(capability_of(gpu)); }
// With the JIT variables of this process.
image::Host host_of(const Gpu& gpu, int driver_version);
// "GPU 0 (NVIDIA H100, sm_90)", or "sm_90" for a GPU without a name.
std::string describe_gpu(const Gpu& gpu);

struct CodeProblem {
  // `miss` is the nearest miss among `all`, the images that cannot run.
  CodeProblem(const image::Judged& miss, std::span<const image::Judged> all, CodeOwner owner,
              const Platform& platform);

  image::Obstacle obstacle;
  image::Code code;      // the one that comes closest to running
  int needs_driver = 0;  // 0 if no known driver helps
  std::string damage;
  std::vector<std::string> targets;
  CodeOwner owner;
  Platform platform;
  std::vector<Gpu> runs_on;  // the other GPUs that can run it
  std::string kernel;        // demangled; empty if the problem is the whole file's
  bool partly = false;       // other images of the file can run
};

// An error without a stack.
Finding describe_problem(const CodeProblem& problem);
// Says in a finding which file it is about, and whose that is.
void add_owner(Finding& finding, const CodeOwner& owner);

// One sentence.
std::string fix_for(const CodeProblem& problem);
// How to get code for `targets`, as a sentence without its full stop.
std::string rebuild_advice(const CodeOwner& owner, const std::vector<image::Target>& targets, int built_with);

}  // namespace cudatrace::machine
