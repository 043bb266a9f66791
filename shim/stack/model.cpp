#include "stack/model.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/files.h"
#include "base/text.h"
#include "stack/depot.h"
#include "stack/libraries.h"

namespace cudatrace::stack {
namespace {

constexpr std::string_view kPackages = "-packages/";

// "nn/functional.py" for that file of PyTorch, otherwise nothing.
std::string_view in_torch(const Frame& frame) {
  constexpr std::string_view kTorch = "-packages/torch/";
  const std::size_t at = frame.file.rfind(kTorch);
  return frame.python && at != std::string::npos ? std::string_view(frame.file).substr(at + kTorch.size())
                                                 : "";
}

bool calls_module(const Frame& frame) { return in_torch(frame) == "nn/modules/module.py"; }

// Models are written with these, whatever package they come in.
bool runs_models(const Frame& frame) {
  return frame.python ? libraries::package_has(package_of(frame.file), libraries::runs_models)
                      : libraries::has(frame.module, libraries::of_pytorch);
}

// The places of the frames that may be a model's: those of other packages, inside the user's own.
std::vector<std::size_t> library_frames(std::span<const Frame> frames) {
  const FrameRange rewritten = rewritten_frames(frames);
  const std::size_t end = inside_node(frames).size();
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < end && frames[i].owner != Owner::user; ++i) {
    const Frame& frame = frames[i];
    if (frame.python && !package_of(frame.file).empty() && !runs_models(frame) &&
        (i < rewritten.begin || i >= rewritten.end))
      found.push_back(i);
  }
  return found;
}

// An autograd Function has a forward() too, which wraps a kernel rather than says what the model does.
bool is_module_forward(std::span<const Frame> frames, std::size_t index) {
  if (frames[index].function != "forward") return false;
  const auto outer = frames.subspan(index + 1);
  const auto caller = std::ranges::find_if(outer, [](const Frame& each) {
    return in_torch(each) == "autograd/function.py" || calls_module(each);
  });
  return caller == outer.end() || in_torch(*caller) != "autograd/function.py";
}

// "index_put_" for index_put__hacked_twin: the overload's name follows the operation's.
std::string_view without_overload(std::string_view name) {
  constexpr auto kLowerCase =
      std::to_array<std::string_view>({"_out", "_memory_format", "_layout", "_dtype", "_device", "_dim",
                                       "_int", "_src", "_value", "_self", "_other"});
  for (std::size_t at = 2; at + 1 < name.size(); ++at) {
    if (name[at] != '_' || name[at + 1] == '_') continue;
    if (name[at - 1] == '_' || std::isupper(static_cast<unsigned char>(name[at + 1])) != 0)
      name = name.substr(0, at);
  }
  for (const std::string_view suffix : kLowerCase) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return name;
}

}  // namespace

std::string_view package_of(std::string_view path) {
  const std::size_t at = path.rfind(kPackages);
  if (at == std::string_view::npos) return {};
  path.remove_prefix(at + kPackages.size());
  return path.substr(0, path.find('/'));
}

bool is_plumbing(const Frame& frame) {
  if (!frame.python || frame.owner == Owner::user) return false;
  const std::string_view file = in_torch(frame);
  // PyTorch keeps its machinery in private modules, such as _dynamo, _ops.py and utils/_contextlib.py.
  return file.starts_with('_') || contains(file, "/_") || file.starts_with("autograd/") ||
         file.starts_with("fx/") || calls_module(frame) || frame.file.starts_with('<') ||
         is_generated(frame.file);
}

const Frame* layer_frame(std::span<const Frame> frames) {
  const std::vector<std::size_t> library = library_frames(frames);
  const auto forward =
      std::ranges::find_if(library, [&](std::size_t i) { return is_module_forward(frames, i); });
  if (forward == library.end()) return nullptr;
  return &frames[*std::ranges::find_if(library, [&](std::size_t i) {
    return package_of(frames[i].file) == package_of(frames[*forward].file);
  })];
}

const Frame* model_frame(std::span<const Frame> frames) {
  if (const Frame* layer = layer_frame(frames)) return layer;
  const std::vector<std::size_t> library = library_frames(frames);
  if (library.empty() || library.front() == 0 || !runs_models(frames[library.front() - 1])) return nullptr;
  return &frames[library.front()];
}

// Dynamo calls a graph through a wrapper that turns it off, inside the wrapper that turned it on. Both are in
// one file, and in some releases they have one name. What the first calls is never the user's.
FrameRange rewritten_frames(std::span<const Frame> frames) {
  const auto is_wrapper = [&](std::size_t i) { return in_torch(frames[i]) == "_dynamo/eval_frame.py"; };
  const Frame* callee = nullptr;
  std::size_t begin = 0;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    if (!frames[i].python) continue;
    if (is_wrapper(i) && begin != 0) return {begin, i};
    if (is_wrapper(i) && callee != nullptr && is_plumbing(*callee)) {
      const auto outer = frames.subspan(i + 1);
      const auto caller =
          std::ranges::find_if(outer, [](const Frame& each) { return each.python && !calls_module(each); });
      if (caller != outer.end() && in_torch(*caller).empty()) begin = i + 1;
    }
    callee = &frames[i];
  }
  return {};
}

std::span<const Frame> inside_node(std::span<const Frame> frames) {
  return {frames.begin(), std::ranges::find_if(frames, [](const Frame& each) {
            return each.function.starts_with("torch::autograd::Engine::");
          })};
}

std::vector<std::string> operations_in(std::span<const Frame> frames) {
  constexpr std::string_view kOperations = "at::_ops::";
  std::vector<std::string> names;
  for (const Frame& frame : inside_node(frames)) {
    if (frame.python) break;
    if (!frame.function.starts_with(kOperations)) continue;
    const std::string_view rest = std::string_view(frame.function).substr(kOperations.size());
    const std::string_view name = without_overload(rest.substr(0, rest.find(':')));
    if (names.empty() || names.front() != name) names.emplace(names.begin(), name);
  }
  return names;
}

// Triton's launcher adds a pointer for each kind of scratch memory that its release knows, and Inductor's
// does as Triton's does.
std::size_t triton_arguments(StackId launch) {
  constexpr std::string_view kLauncher = "triton/backends/nvidia/driver.py";
  const std::vector<depot::PythonFrame> frames = depot::read(static_cast<depot::Id>(launch)).python;
  const std::size_t packages = frames.empty() ? std::string::npos : frames.front().file.rfind(kPackages);
  if (packages == std::string::npos) return 0;
  const std::string& file = frames.front().file;
  if (!file.ends_with(kLauncher) && !contains(file, "/torch/_inductor/runtime/static_")) return 0;
  const std::string launcher = read_file(file.substr(0, packages + kPackages.size()).append(kLauncher));
  return std::ranges::count_if(std::array{"global_scratch", "profile_scratch"},
                               [&](const char* name) { return contains(launcher, name); });
}

StackId stack_of(const Frame& frame) {
  const std::array frames = {
      depot::python_frame(depot::python_function(frame.file, frame.function), frame.line, true)};
  return StackId{depot::stack(depot::nothing, depot::list(frames), depot::nothing)};
}

}  // namespace cudatrace::stack
