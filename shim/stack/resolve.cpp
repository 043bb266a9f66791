// Turns stored stacks into frames to read: names, source lines, and Python frames in their places.
#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <tuple>

#include "base/guard.h"
#include "base/per_process.h"
#include "stack/depot.h"
#include "stack/libraries.h"
#include "stack/notebook.h"
#include "stack/stack.h"
#include "stack/symbolizer.h"
#include "stack/symbols.h"

namespace cudatrace::stack {
namespace {

using Site = std::tuple<std::string, std::string, std::uint64_t>;  // module, build id, offset
// Each site's frames: inlined calls, then the function itself.
using Sites = std::map<Site, std::vector<Frame>>;

Site site_of(const depot::NativeFrame& frame) { return {frame.module, frame.build_id, frame.offset}; }

class Cache {
 public:
  // Fills the empty entries of `sites`, from the cache or else with `look_up`, which runs unlocked.
  void fill(Sites& sites, const std::function<void(Sites&)>& look_up) {
    Sites missing;
    {
      const std::lock_guard lock(mutex_);
      for (auto& [site, frames] : sites) {
        const auto found = known_.find(site);
        if (found == known_.end()) missing[site];
        if (found != known_.end()) frames = found->second;
      }
    }
    if (missing.empty()) return;
    look_up(missing);
    const std::lock_guard lock(mutex_);
    if (known_.size() + missing.size() > kMostSites) known_.clear();
    for (const auto& [site, frames] : missing) sites[site] = known_[site] = frames;
  }

 private:
  static constexpr std::size_t kMostSites = 2048;
  std::mutex mutex_;
  Sites known_;
};

constinit PerProcess<Cache> symbol_cache;
constinit PerProcess<Cache> line_cache;

void look_up_symbols(Sites& sites) {
  std::vector<Frame> frames;
  for (const auto& entry : sites) {
    const auto& [module, build_id, offset] = entry.first;
    frames.push_back({.module = module, .offset = offset, .build_id = build_id});
  }
  name_from_symbols(frames);
  auto frame = frames.begin();
  for (auto& entry : sites) entry.second = {std::move(*frame++)};
}

bool is_interpreter_loop(const Frame& frame) { return frame.function == "_PyEval_EvalFrameDefault"; }

// Where a program has linked the interpreter into itself, only names tell the two apart.
bool is_interpreter(const Frame& frame) {
  return libraries::has(frame.module, libraries::interpreter) || frame.function.starts_with("_Py") ||
         frame.function.starts_with("PyEval_") || frame.function.starts_with("PyObject_") ||
         frame.function.starts_with("PyRun_");
}

// Nobody reads the lines of libc or the interpreter, and their debug information is slow to open.
bool is_worth_lines(const Frame& frame) {
  return owner_of(frame.module) != Owner::system && !is_interpreter(frame);
}

void look_up_lines(Sites& sites) {
  symbol_cache->fill(sites, look_up_symbols);
  std::vector<Frame> questions;
  for (const auto& [site, frames] : sites) {
    if (is_worth_lines(frames.back())) questions.push_back(frames.back());
  }
  std::vector<std::vector<Frame>> answers = Symbolizer().expand(questions);
  auto answer = answers.begin();
  for (auto& [site, frames] : sites) {
    if (is_worth_lines(frames.back())) frames = std::move(*answer++);
  }
}

Frame python_frame(const depot::PythonFrame& frame) {
  return {.function = frame.name, .file = file_or_cell(frame.file), .line = frame.line, .python = true};
}

// Each native call of the interpreter's loop gives way to the Python frames that it runs.
std::vector<Frame> merge(const depot::Stack& stack, const Sites& sites) {
  std::vector<Frame> merged;
  auto python = stack.python.begin();
  std::optional<std::size_t> after_interpreter;
  for (const depot::NativeFrame& native : stack.native) {
    const std::vector<Frame>& frames = sites.at(site_of(native));
    if (stack.python.empty() || !is_interpreter(frames.back())) {
      merged.insert(merged.end(), frames.begin(), frames.end());
      continue;
    }
    for (bool more = is_interpreter_loop(frames.back()); more && python != stack.python.end(); ++python) {
      merged.push_back(python_frame(*python));
      more = !python->entry;
    }
    if (is_interpreter_loop(frames.back()) || !after_interpreter) after_interpreter = merged.size();
  }
  // Some are left if the native stack was cut short, or a stripped interpreter was in a cold part of its
  // loop.
  const auto rest = merged.begin() + static_cast<std::ptrdiff_t>(after_interpreter.value_or(merged.size()));
  std::transform(python, stack.python.end(), std::inserter(merged, rest), python_frame);
  std::transform(stack.waiter.begin(), stack.waiter.end(), std::back_inserter(merged), python_frame);
  assign_owners(merged);
  return merged;
}

std::vector<std::vector<Frame>> resolve_with(const std::vector<StackId>& ids, Cache& cache,
                                             void (*look_up)(Sites&)) {
  const Guard keeps_errno;
  std::vector<depot::Stack> stacks;
  Sites sites;
  for (const StackId id : ids) {
    stacks.push_back(depot::read(static_cast<depot::Id>(id)));
    for (const depot::NativeFrame& frame : stacks.back().native) sites[site_of(frame)];
  }
  cache.fill(sites, look_up);
  std::vector<std::vector<Frame>> resolved(stacks.size());
  std::transform(stacks.begin(), stacks.end(), resolved.begin(),
                 [&](const auto& stack) { return merge(stack, sites); });
  return resolved;
}

}  // namespace

std::vector<Frame> resolve_symbols(StackId stack) {
  return resolve_with({stack}, *symbol_cache, look_up_symbols).front();
}

std::vector<std::vector<Frame>> resolve(const std::vector<StackId>& stacks) {
  return resolve_with(stacks, *line_cache, look_up_lines);
}

std::string place(StackId stack) {
  std::vector<Frame> frames = resolve_symbols(stack);
  const Frame* own = own_frame(frames);
  if (own != nullptr && !own->python) {
    frames = resolve({stack}).front();
    own = own_frame(frames);
  }
  return own != nullptr ? place(*own) : "an unknown place";
}

}  // namespace cudatrace::stack
