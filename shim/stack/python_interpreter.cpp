#include "stack/python_interpreter.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include <fmt/core.h>

namespace cudatrace::stack {
namespace {

// clang-format off
constexpr std::array<PythonLayout, 7> kLayouts = {{
    //   thread state   frame            code                     text
    {8,  176, 24, -1,   24, 32, 104, -1, 40, 104, 112, 120, -1,   48, 72},
    {9,  176, 24, -1,   24, 32, 104, -1, 40, 104, 112, 120, -1,   48, 72},
    {10, 176, 24, -1,   24, 32, 96,  -1, 40, 104, 112, 120, -1,   48, 72},
    {11, 152, 56, 8,    48, 32, 56,  68, 72, 112, 120, 136, 184,  48, 72},  // its "owner" is is_entry
    {12, 136, 56, 0,    8,  0,  56,  70, 68, 112, 120, 136, 192,  40, 56},
    {13, 152, 72, -1,   8,  0,  56,  70, 68, 112, 120, 136, 200,  40, 56},
    {14, 152, 72, -1,   8,  0,  56,  74, 68, 112, 120, 136, 208,  40, 56},
}};
// clang-format on

// Exported only by builds with other layouts: debug, traced references, and free-threaded.
constexpr std::array<std::string_view, 3> kSignsOfOtherBuilds = {
    "_Py_NegativeRefcount", "PyModule_Create2TraceRefs", "_Py_MergeZeroLocalRefcount"};
constexpr std::string_view kThisThreadState = "PyGILState_GetThisThreadState";

template <typename Function>
bool find(const LoadedImage& image, std::string_view name, Function*& function) {
  function = reinterpret_cast<Function*>(image.symbol(name).begin);
  return function != nullptr;
}

const PythonLayout* layout_of(const LoadedImage& image) {
  const char* (*get_version)() = nullptr;
  if (!find(image, "Py_GetVersion", get_version)) return nullptr;
  for (const std::string_view sign : kSignsOfOtherBuilds) {
    if (image.symbol(sign).begin != 0) return nullptr;
  }
  // Such as "3.12.1 (main, ...". Layouts change up to the last beta.
  std::string_view version = get_version();
  version = version.substr(0, version.find(' '));
  if (version.find_first_of("ab") != std::string_view::npos) return nullptr;
  const auto* found = std::find_if(kLayouts.begin(), kLayouts.end(), [&](const PythonLayout& layout) {
    return version.starts_with(fmt::format("3.{}.", layout.minor));
  });
  return found == kLayouts.end() ? nullptr : found;
}

bool is_in(const Interpreter& interpreter, const LoadedImage& image) {
  return image.symbol(kThisThreadState).begin == reinterpret_cast<Address>(interpreter.this_thread_state);
}

}  // namespace

bool Interpreter::adopt(const LoadedImage& image) {
  if (const Interpreter* known = running()) return is_in(*known, image);
  auto fresh = std::make_unique<Interpreter>();
  const PythonLayout* layout = layout_of(image);
  if (layout == nullptr || !find(image, kThisThreadState, fresh->this_thread_state) ||
      !find(image, "PyInterpreterState_Main", fresh->main_state) ||
      !find(image, "PyInterpreterState_ThreadHead", fresh->first_thread_state) ||
      !find(image, layout->minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing", fresh->is_finalizing)) {
    return false;
  }
  fresh->layout = *layout;
  const Interpreter* first = nullptr;
  if (adopted.compare_exchange_strong(first, fresh.get())) first = fresh.release();
  return is_in(*first, image);
}

const Interpreter* Interpreter::loaded() {
  const Interpreter* known = running();
  if (known == nullptr) return nullptr;
  const auto image = LoadedImage::at(reinterpret_cast<Address>(known->this_thread_state), NoFork());
  return image && is_in(*known, *image) ? known : nullptr;
}

}  // namespace cudatrace::stack
