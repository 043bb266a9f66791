// The interpreter keeps the exception that it printed last in sys.last_value, until its atexit functions have
// run.
#include "stack/python_exception.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "stack/python_api.h"

namespace cudatrace::stack {
namespace {

constexpr std::size_t kLongestText = 4000;
constexpr std::size_t kMostFrames = 256;

using python::call;
using python::import;
using python::Object;
using python::Reference;

constinit std::atomic<const PythonException*> uncaught = nullptr;
void (*on_interrupt)() = nullptr;

std::vector<Frame> frames_of(Reference traceback) {
  std::vector<Frame> frames;
  for (Reference code = traceback["tb_frame"]["f_code"]; code.get() != nullptr;
       code = traceback["tb_frame"]["f_code"]) {
    frames.push_back({.function = code["co_name"].text(),
                      .file = code["co_filename"].text(),
                      .line = std::atoi(traceback["tb_lineno"].text().c_str()),
                      .python = true});
    traceback = traceback["tb_next"];
  }
  std::ranges::reverse(frames);
  frames.resize(std::min(frames.size(), kMostFrames));
  assign_owners(frames);
  return frames;
}

// A __str__ that is written in Python is the program's own code, which must not run once more.
std::string text_of(const Reference& exception) {
  const bool is_own = exception["__class__"]["__str__"]["__code__"].get() != nullptr;
  return is_own ? exception["args"].text() : exception.text();
}

// Consoles and test runners leave the exceptions that they catch in the same place. Only one that nothing
// caught has a traceback that begins at the outermost frame.
void read_uncaught(const Reference& sys) {
  const Reference value = sys["last_value"];
  const bool at_prompt = sys["ps1"].get() != nullptr;
  if (value.get() == nullptr || at_prompt ||
      sys["last_traceback"]["tb_frame"]["f_back"]["f_code"].get() != nullptr)
    return;
  std::string text = text_of(value);
  if (const Reference cause = value["__cause__"]; cause["args"].get() != nullptr)
    text += "\nraised from " + cause["__class__"]["__name__"].text() + ": " + text_of(cause);
  uncaught = new PythonException{value["__class__"]["__name__"].text(), clip(text, kLongestText),
                                 frames_of(sys["last_traceback"])};
}

Object* at_python_exit(Object* /*unused*/, Object* /*unused*/) noexcept {
  try {
    read_uncaught(import("sys"));
  } catch (const std::bad_alloc&) {
    uncaught = nullptr;
  }
  if (uncaught != nullptr && uncaught.load()->name == "KeyboardInterrupt") {
    on_interrupt();
    uncaught = nullptr;
  }
  return call<Object*>("Py_BuildValue", "");
}

int register_at_exit(void* /*unused*/) noexcept {
  constexpr int kNoArguments = 4;
  static constinit struct {
    const char* name;
    Object* (*function)(Object*, Object*);
    int flags;
    const char* help;
  } method{"cudatrace", at_python_exit, kNoArguments, nullptr};
  Object* const none = nullptr;
  const Reference function(call<Object*>("PyCFunction_NewEx", &method, none, none));
  import("atexit")["register"](function);
  return 0;
}

}  // namespace

void watch_for_exception(void (*interrupted)()) {
  static constinit std::atomic<bool> asked = false;
  if (asked.exchange(true)) return;
  on_interrupt = interrupted;
  python::run_later(register_at_exit);
}

const PythonException* uncaught_exception() { return uncaught; }

}  // namespace cudatrace::stack
