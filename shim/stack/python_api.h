// Calls of CPython's stable interface, which need no layout. They all need the GIL, unless they say
// otherwise.
#pragma once

#include <memory>
#include <string>

#include <dlfcn.h>

namespace cudatrace::stack::python {

struct Object;

// The functions are found by name, since only a Python process has them.
template <typename Result, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

// Needs no GIL.
inline bool has(const char* function) {
  if (dlsym(RTLD_DEFAULT, function) != nullptr) return true;
  dlerror();  // the program must not find our message there
  return false;
}

// Needs no GIL. False again once it has begun to shut down.
inline bool is_running() { return has("Py_IsInitialized") && call<int>("Py_IsInitialized") != 0; }

// Needs no GIL. The interpreter runs `task` on its main thread, with the GIL, at the latest when it begins to
// shut down. False if its queue is full.
inline bool run_later(int (*task)(void*), void* argument = nullptr) {
  return is_running() && call<int>("Py_AddPendingCall", task, argument) == 0;
}

// An owned reference. Each step gives null for null, and leaves no exception behind.
class Reference {
 public:
  explicit Reference(Object* object) : object_(object) {
    if (object == nullptr) call<void>("PyErr_Clear");
  }
  static Reference borrowed(Object* object) {
    call<void>("Py_IncRef", object);
    return Reference(object);
  }

  Object* get() const { return object_.get(); }
  Reference operator[](const char* attribute) const { return step("PyObject_GetAttrString", attribute); }
  // Of a dictionary.
  Reference entry(const char* key) const {
    return borrowed(object_ ? call<Object*>("PyDict_GetItemString", get(), key) : nullptr);
  }
  Reference operator()(const Reference& argument) const {
    if (!object_ || argument.get() == nullptr) return Reference(nullptr);
    using Variadic = Object* (*)(Object*, ...);
    const auto call_with = reinterpret_cast<Variadic>(dlsym(RTLD_DEFAULT, "PyObject_CallFunctionObjArgs"));
    return Reference(call_with(get(), argument.get(), static_cast<Object*>(nullptr)));
  }
  Reference step(const char* function, auto... arguments) const {
    return Reference(object_ ? call<Object*>(function, get(), arguments...) : nullptr);
  }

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

  std::unique_ptr<Object, Release> object_;
};

inline Reference import(const char* name) { return Reference(call<Object*>("PyImport_ImportModule", name)); }
// Null unless the program has imported it. This runs no Python code.
inline Reference imported(const char* name) {
  return Reference::borrowed(call<Object*>("PyImport_GetModuleDict")).entry(name);
}
inline Reference string(std::string_view text) {
  return Reference(call<Object*>("PyUnicode_DecodeUTF8", text.data(), text.size(), "replace"));
}

}  // namespace cudatrace::stack::python
