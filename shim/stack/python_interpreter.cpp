#include "stack/python_interpreter.h"

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <string_view>
#include <tuple>

#include <fmt/core.h>

#include "base/per_process.h"

namespace cudatrace::stack {
namespace {

constexpr bool kFreeThreaded = true;
// clang-format off
constexpr std::array<PythonLayout, 11> kLayouts = {{
    //   thread state   frame            code                     text
    {8,  176, 24, -1,   24, 32, 104, -1, 40, 104, 112, 120, -1,   48, 72},
    {9,  176, 24, -1,   24, 32, 104, -1, 40, 104, 112, 120, -1,   48, 72},
    {10, 176, 24, -1,   24, 32, 96,  -1, 40, 104, 112, 120, -1,   48, 72},
    {11, 152, 56, 8,    48, 32, 56,  68, 72, 112, 120, 136, 184,  48, 72},  // its "owner" is is_entry
    {12, 136, 56, 0,    8,  0,  56,  70, 68, 112, 120, 136, 192,  40, 56},
    {13, 152, 72, -1,   8,  0,  56,  70, 68, 112, 120, 136, 200,  40, 56},
    {14, 152, 72, -1,   8,  0,  56,  74, 68, 112, 120, 136, 208,  40, 56},
    {15, 176, 72, -1,   8,  0,  56,  74, 68, 112, 120, 136, 208,  40, 56},
    {13, 152, 72, -1,   8,  0,  56,  70, 84, 128, 136, 152, 216,  56, 72, kFreeThreaded},
    {14, 152, 72, -1,   8,  0,  56,  78, 84, 128, 136, 152, 232,  56, 72, kFreeThreaded},
    {15, 176, 72, -1,   8,  0,  56,  78, 84, 128, 136, 152, 232,  56, 72, kFreeThreaded},
}};
// clang-format on

constexpr std::string_view kThisThreadState = "PyGILState_GetThisThreadState";

template <typename Function>
bool find(const LoadedImage& image, std::string_view name, Function*& function) {
  function = reinterpret_cast<Function*>(image.symbol(name).begin);
  return function != nullptr;
}

struct Build {
  std::string version;
  bool free_threaded;
  bool debug;
};

constinit std::atomic<const Build*> left_alone = nullptr;
constinit PerProcess<std::mutex> version_mutex;

std::optional<Build> build_of(const LoadedImage& image) {
  const char* (*get_version)() = nullptr;
  if (!find(image, "Py_GetVersion", get_version)) return std::nullopt;
  const auto exports = [&](std::string_view name) { return image.symbol(name).begin != 0; };
  // Such as "3.12.1 (main, ...". Each call writes the text anew, into one buffer for all threads.
  const std::lock_guard lock(*version_mutex);
  const std::string_view version = get_version();
  return Build{std::string(version.substr(0, version.find(' '))), exports("_Py_MergeZeroLocalRefcount"),
               exports("_Py_NegativeRefcount") || exports("PyModule_Create2TraceRefs")};
}

const PythonLayout* layout_of(const Build& build) {
  // Layouts change up to the last beta.
  if (build.debug || build.version.find_first_of("ab") != std::string::npos) return nullptr;
  const auto* found = std::ranges::find_if(kLayouts, [&](const PythonLayout& layout) {
    return layout.free_threaded == build.free_threaded &&
           build.version.starts_with(fmt::format("3.{}.", layout.minor));
  });
  return found == kLayouts.end() ? nullptr : found;
}

void leave_alone(const Build& build) {
  auto copy = std::make_unique<const Build>(build);
  if (const Build* none = nullptr; left_alone.compare_exchange_strong(none, copy.get()))
    std::ignore = copy.release();
}

bool is_in(const Interpreter& interpreter, const LoadedImage& image) {
  return image.symbol(kThisThreadState).begin == reinterpret_cast<Address>(interpreter.this_thread_state);
}

}  // namespace

bool Interpreter::adopt(const LoadedImage& image) {
  if (const Interpreter* known = running()) return is_in(*known, image);
  const std::optional<Build> build = build_of(image);
  if (!build) return false;
  auto fresh = std::make_unique<Interpreter>();
  const PythonLayout* layout = layout_of(*build);
  if (layout == nullptr || !find(image, kThisThreadState, fresh->this_thread_state) ||
      !find(image, "PyInterpreterState_Main", fresh->main_state) ||
      !find(image, "PyInterpreterState_ThreadHead", fresh->first_thread_state) ||
      !find(image, layout->minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing", fresh->is_finalizing)) {
    leave_alone(*build);
    return false;
  }
  fresh->layout = *layout;
  const Interpreter* first = nullptr;
  if (adopted.compare_exchange_strong(first, fresh.get())) first = fresh.release();
  return is_in(*first, image);
}

std::string Interpreter::unreadable() {
  const Build* build = left_alone;
  if (build == nullptr) return {};
  return fmt::format("{}{}", build->version, build->debug ? " (a debug build)" : "");
}

const Interpreter* Interpreter::loaded() {
  const Interpreter* known = running();
  if (known == nullptr) return nullptr;
  const auto image = LoadedImage::at(reinterpret_cast<Address>(known->this_thread_state));
  return image && is_in(*known, *image) ? known : nullptr;
}

}  // namespace cudatrace::stack
