// CuPy's allocator can be reached only from Python. Its default pool becomes a subclass that asks the guard
// first, so an allocator that the program sets replaces it as it would have.
#include "interpose/guarded_cupy.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/loaded.h"
#include "base/options.h"
#include "driver/driver.h"
#include "instrument/guard.h"
#include "interpose/dispatch.h"
#include "interpose/guarded_tensors.h"
#include "stack/libraries.h"
#include "stack/python_api.h"
#include "state/captures.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

namespace guard = instrument::guard;
namespace python = stack::python;
using enum guarded::Framework;

// The end of `import cupy` makes the default pool and hands it to set_allocator, which is our moment.
constexpr const char* kPool = R"(
import ctypes, sys

number, word = ctypes.c_int, ctypes.c_size_t
take = ctypes.CFUNCTYPE(word, word, number, word)(addresses[0])
give_back = ctypes.CFUNCTYPE(None, word)(addresses[1])
enter_pool = ctypes.CFUNCTYPE(number)(addresses[2])
leave_pool = ctypes.CFUNCTYPE(None, number)(addresses[3])
guarded_bytes = ctypes.CFUNCTYPE(word, number)(addresses[4])
empty_cache = ctypes.CFUNCTYPE(None)(addresses[5])
cupy, cuda = sys.modules["cupy"], sys.modules["cupy.cuda"]
set_allocator = cuda.set_allocator


class Owner:
    __slots__ = ("block", "stream")

    def __del__(self, give_back=give_back):
        give_back(self.block)


class MemoryPool(cuda.MemoryPool):
    def malloc(self, size):
        device, stream = cuda.runtime.getDevice(), cuda.get_current_stream()
        limit = self.get_limit()
        fits = size > 0 and (not limit or self.total_bytes() + size <= limit)
        block = take(size, device, stream.ptr) if fits else 0
        if block == NO_CONTEXT:
            cuda.runtime.free(0)
            block = take(size, device, stream.ptr)
        if block > NO_CONTEXT:
            owner = Owner()
            owner.block, owner.stream = block, stream
            return cuda.MemoryPointer(cuda.UnownedMemory(block, size, owner, device), 0)
        mode = enter_pool()
        try:
            return super().malloc(size)
        finally:
            leave_pool(mode)

    def used_bytes(self):
        return super().used_bytes() + guarded_bytes(cuda.runtime.getDevice())

    def total_bytes(self):
        return super().total_bytes() + guarded_bytes(cuda.runtime.getDevice())

    def free_all_blocks(self, stream=None):
        empty_cache()
        super().free_all_blocks(stream)


def set_first_allocator(allocator=None):
    pool = vars(cupy).get("_default_memory_pool")
    if pool is not None:
        cuda.set_allocator = set_allocator
    if type(pool) is cuda.MemoryPool and allocator == pool.malloc:
        cupy._default_memory_pool = MemoryPool()
        allocator = cupy._default_memory_pool.malloc
    set_allocator(allocator)


if "_default_memory_pool" not in vars(cupy):
    cuda.set_allocator = set_first_allocator
)";

// The runtime gives a thread its context with the first call that needs one.
constexpr std::uintptr_t kNoContext = 1;
constexpr int kModeKept = -1;

std::uintptr_t take(std::uint64_t bytes, int device, CUstream stream) {
  if (state::startup() == nullptr || !options().guard.on) return 0;
  CUcontext context = nullptr;
  const bool capturing = state::any_capture();
  shielded([&] {
    CT_DRIVER(cuCtxGetCurrent)(&context);
    if (capturing) guard::count_unguarded(guard::Obstacle::capture);
  });
  if (capturing) return 0;
  if (context == nullptr) return kNoContext;
  return reinterpret_cast<std::uintptr_t>(guarded::take(cupy, bytes, device, stream, nullptr));
}

int exchange_capture_mode(int mode) {
  auto other = static_cast<CUstreamCaptureMode>(mode);
  bool changed = false;
  shielded([&] { changed = CT_DRIVER(cuThreadExchangeStreamCaptureMode)(&other) == CUDA_SUCCESS; });
  return changed ? static_cast<int>(other) : kModeKept;
}

// The warm-up that would have filled the pool got guarded blocks, so the pool may have to grow in a capture.
int enter_pool() {
  guarded::enter_pool();
  return state::any_capture() ? exchange_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED) : kModeKept;
}

void leave_pool(int mode) {
  if (mode != kModeKept) exchange_capture_mode(mode);
  guarded::leave_pool();
}

std::uint64_t guarded_bytes(int device) { return guarded::usage(cupy, device).bytes.current; }

void empty_cache() {
  if (state::startup() != nullptr && options().guard.on) shielded([] { guard::give_back(); });
}

void run_script() {
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  const std::string script =
      fmt::format("__name__ = 'cudatrace'\nNO_CONTEXT = {}\naddresses = {}, {}, {}, {}, {}, {}{}", kNoContext,
                  address(take), address(guarded::give_back), address(enter_pool), address(leave_pool),
                  address(guarded_bytes), address(empty_cache), kPool);
  constexpr int kWholeFile = 257;
  // By that name, its frames count as a framework's.
  const python::Reference code(
      python::call<python::Object*>("Py_CompileString", script.c_str(), "<frozen cudatrace>", kWholeFile));
  const python::Reference names(python::call<python::Object*>("PyDict_New"));
  const python::Reference builtins = python::imported("builtins");
  if (names.get() != nullptr && builtins.get() != nullptr &&
      python::call<int>("PyDict_SetItemString", names.get(), "__builtins__", builtins.get()) == 0)
    code.step("PyEval_EvalCode", names.get(), names.get());
}

}  // namespace

// The interpreter looks a module's entry point up with the GIL, where any Python code may run.
void guard_cupy_at_lookup(const char* symbol, const void* caller) noexcept {
  static constinit std::atomic<bool> done = false;
  if (done || Guard::held() || !std::string_view(symbol).starts_with("PyInit_")) return;
  bool ready = false;
  shielded([&] {
    // Not options(), which would fix them before the program has had its chance to set any.
    ready = parse_options(environ).guard.on && libraries::has(path_at(caller), libraries::interpreter) &&
            python::is_running() &&
            python::imported("cupy.cuda")["__dict__"].entry("set_allocator").get() != nullptr;
  });
  // Other threads get the GIL meanwhile, and Python's own code needs the thread's own stack.
  if (ready && !done.exchange(true)) run_script();
}

}  // namespace cudatrace::interpose
