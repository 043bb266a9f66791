// Hooks on PyTorch's own C++ functions, which its libraries call through the loader.
#pragma once

#include "base/guard.h"
#include "interpose/targets.h"
#include "processor/calls.h"
#include "state/startup.h"

namespace cudatrace::interpose {

// One call of such a function. Its arguments and result are passed on as raw words, so they must fit the six
// integer registers and one; the mangled name vouches for the arguments.
struct PyTorchCall {
  ShortFunction real;
  std::array<Word, 6> words;
  const void* caller;

  // A member function's object is argument 0. A reference is a pointer.
  template <typename T>
  T argument(std::size_t index) const {
    T value;
    std::memcpy(static_cast<void*>(&value), &words[index], sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

  // PyTorch's exceptions pass through here. Our C++ runtime is private and cannot handle them, so no object
  // with a destructor, no `try` and no `noexcept` may lie around this call.
  Word forward() const { return real(words[0], words[1], words[2], words[3], words[4], words[5]); }
};

// The function that `caller` would have reached without cudatrace. `symbol` must be a literal.
ShortFunction pytorch_function(const char* symbol, const void* caller) noexcept;

// What one hook has last found on this thread, so that its next call needs no search.
class LastBinding {
 public:
  ShortFunction function(const char* symbol, const void* caller) {
    if (reinterpret_cast<std::uintptr_t>(caller) - begin_ >= bytes_ ||
        unloads_ != unloads.load(std::memory_order_relaxed)) [[unlikely]]
      bind(symbol, caller);
    return function_;
  }

 private:
  void bind(const char* symbol, const void* caller) noexcept;

  ShortFunction function_ = nullptr;
  std::uintptr_t begin_ = 0;
  std::uintptr_t bytes_ = 0;
  std::uint32_t unloads_ = 0;
};

}  // namespace cudatrace::interpose

// Exports `symbol`, and has `Word hook(const PyTorchCall&)` answer its calls once CUDA is in use. The hook
// must call forward(). Like a CUDA stub, the symbol has a hidden version, so that dlsym does not find it.
#define CT_HOOK_PYTORCH(hook, symbol)                                                                        \
  extern "C" [[gnu::visibility("default"), gnu::hot]] Word ct_pytorch_##hook(Word a, Word b, Word c, Word d, \
                                                                             Word e, Word f) {               \
    CT_THREAD_LOCAL static LastBinding last;                                                                 \
    const PyTorchCall call{last.function(symbol, __builtin_return_address(0)),                               \
                           {a, b, c, d, e, f},                                                               \
                           __builtin_return_address(0)};                                                     \
    return state::startup() == nullptr || Guard::held() ? call.forward() : hook(call);                       \
  }                                                                                                          \
  asm(".symver ct_pytorch_" #hook ", " symbol "@CUDATRACE")
