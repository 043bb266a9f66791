// All of this uses CPython's stable interface, and so needs no layout. The interpreter keeps the exception
// that it printed last in sys.last_value, until its atexit functions have run.
#include "stack/python_exception.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include <dlfcn.h>

#include "base/text.h"

namespace cudatrace::stack {
namespace {

constexpr std::size_t kLongestText = 4000;
constexpr std::size_t kMostFrames = 256;

struct Object;

// The functions are found by name, since only a Python process has them.
template <typename Result, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

// An owned reference. Each step gives null for null, and leaves no exception behind.
class Reference {
 public:
  explicit Reference(Object* object) : object_(object) {
    if (object == nullptr) call<void>("PyErr_Clear");
  }

  Object* get() const { return object_.get(); }
  Reference operator[](const char* attribute) const { return step("PyObject_GetAttrString", attribute); }

  std::string text() const {
    // Not every string is valid UTF-8: a file name may hold any bytes.
    const Reference bytes =
        step("PyObject_Str").step("PyUnicode_AsEncodedString", "utf-8", "backslashreplace");
    return bytes.get() != nullptr ? call<const char*>("PyBytes_AsString", bytes.get()) : "";
  }

 private:
  struct Release {
    void operator()(Object* object) const { call<void>("Py_DecRef", object); }
  };

  Reference step(const char* function, auto... arguments) const {
    return Reference(object_ ? call<Object*>(function, get(), arguments...) : nullptr);
  }

  std::unique_ptr<Object, Release> object_;
};

Reference import(const char* name) { return Reference(call<Object*>("PyImport_ImportModule", name)); }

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

// The interpreter runs this on its main thread, with the GIL, at the latest when it begins to shut down.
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
  const Reference enrol = import("atexit")["register"];
  if (function.get() != nullptr && enrol.get() != nullptr) {
    const auto call_with =
        reinterpret_cast<Object* (*)(Object*, ...)>(dlsym(RTLD_DEFAULT, "PyObject_CallFunctionObjArgs"));
    const Reference result(call_with(enrol.get(), function.get(), none));
  }
  return 0;
}

}  // namespace

void watch_for_exception(void (*interrupted)()) {
  static constinit std::atomic<bool> asked = false;
  if (asked.exchange(true)) return;
  on_interrupt = interrupted;
  if (dlsym(RTLD_DEFAULT, "Py_AddPendingCall") == nullptr) {
    dlerror();  // the program must not find our message there
  } else if (call<int>("Py_IsInitialized") != 0) {
    call<int>("Py_AddPendingCall", register_at_exit, static_cast<void*>(nullptr));
  }
}

const PythonException* uncaught_exception() { return uncaught; }

}  // namespace cudatrace::stack
