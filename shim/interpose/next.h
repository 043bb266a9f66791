// The definition of one of libc's functions that a hook of ours stands before.
#pragma once

#include <atomic>

#include <dlfcn.h>

namespace cudatrace::interpose {

template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    if (function_ == nullptr) function_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    return function_;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

}  // namespace cudatrace::interpose
