// Gives PyTorch's tensors guarded blocks, by overriding methods of its native caching allocator; see
// c10/cuda/CUDACachingAllocator.h. Whatever gets no guard comes from PyTorch's own pool, as it would have.
// Turning its cache off instead would fail every capture, and leave it without statistics or shared tensors.
//
// PyTorch's exceptions pass through the overrides, so no object with a destructor may lie around a real call.
#include <dlfcn.h>

#include "base/options.h"
#include "driver/scopes.h"
#include "instrument/guard.h"
#include "interpose/dispatch.h"
#include "interpose/guarded_tensors.h"
#include "interpose/pytorch.h"
#include "interpose/targets.h"
#include "interpose/virtual_methods.h"
#include "stack/python_api.h"
#include "stack/python_question.h"
#include "state/captures.h"

namespace cudatrace::interpose {
namespace {

namespace guard = instrument::guard;
namespace python = stack::python;
using enum guarded::Framework;

constexpr std::int8_t kCuda = 1;

using Deleter = void (*)(void*);

struct DataPtr {
  void* data;
  Deleter deleter;
  void* context;  // for the deleter
  std::int8_t device_type;
  std::int8_t device;
};

struct Stream {
  Word device;  // a byte for its type, and one for its index
  Word id;
};

// The start of DeviceStats, which no release has changed. Each counts all blocks, the small and the large.
struct Statistics {
  using Counts = std::array<guarded::Tally, 3>;
  Counts allocations, segments, active, inactive_split, allocated_bytes, reserved_bytes;
};

// Set before the overrides are installed.
constinit struct {
  ShortFunction allocate, raw_alloc, raw_alloc_with_stream, raw_delete, raw_deleter, record_stream;
  ShortFunction begin_pool, end_pool, empty_cache, statistics, reset_peaks, reset_totals;
  ShortFunction copy;
  Deleter deleter;
  Stream (*current_stream)(std::int8_t device);
  CUstream (*handle_of)(const Stream* stream);
  int (*cuda_free)(void* pointer);
  int (*cuda_copy_peer)(void* to, int to_device, const void* from, int from_device, Word bytes,
                        CUstream stream);
} real{};

// Graphs, torch.compile and MemPool have tensors made in a private pool, and count on finding them there.
constinit std::atomic<int> private_pools = 0;

// A storage on its way into the pool.
struct Move {
  const void* from = nullptr;
  const void* to = nullptr;
};

CT_THREAD_LOCAL Move* moving = nullptr;

Word word(const void* pointer) { return reinterpret_cast<Word>(pointer); }

CUstream current_stream(std::int8_t device) {
  const Stream stream = real.current_stream(device);
  return real.handle_of(&stream);
}

Word from_pool(ShortFunction method, Word a, Word b, Word c) {
  guarded::enter_pool();
  const Word result = method(a, b, c, 0, 0, 0);
  guarded::leave_pool();
  return result;
}

// A child of fork() knows none of its parent's blocks, and leaves them alone.
void delete_guarded(void* block) {
  if (moving != nullptr && moving->from == block && moving->to != nullptr) {
    guarded::leave_behind(block, moving->to);
  } else {
    guarded::give_back(block);
  }
}

void delete_moved(void* block) {
  guarded::end_heir(block);
  real.deleter(block);
}

void delete_either(void* block) {
  if (!guarded::give_back(block)) real.deleter(block);
}

std::optional<guard::Obstacle> obstacle() {
  if (moving != nullptr) return guard::Obstacle::shared;
  if (state::any_capture()) return guard::Obstacle::capture;
  if (private_pools > 0) return guard::Obstacle::private_pool;
  return std::nullopt;
}

// An empty tensor takes no memory, names the GPU, and shows that a DataPtr is laid out as we believe.
bool make_empty(DataPtr* made, Word self) {
  real.allocate(word(made), self, 0, 0, 0, 0);
  return made->data == nullptr && made->deleter == real.deleter && made->context == nullptr &&
         made->device_type == kCuda;
}

Word allocate(DataPtr* made, Word self, std::uint64_t bytes) {
  guarded::leave_pool();
  if (bytes == 0 || Guard::held()) return from_pool(real.allocate, word(made), self, bytes);
  if (const auto why = obstacle()) {
    shielded([&] { guard::count_unguarded(*why); });
  } else if (make_empty(made, self)) {
    // The runtime gives a thread its context with the first call that needs one.
    bool has_context = true;
    shielded([&] { has_context = driver::current_context() != nullptr; });
    if (!has_context && real.cuda_free != nullptr) real.cuda_free(nullptr);
    if (void* block = guarded::take(pytorch, bytes, made->device, current_stream(made->device),
                                    __builtin_return_address(0))) {
      made->data = made->context = block;
      made->deleter = delete_guarded;
      return word(made);
    }
  }
  from_pool(real.allocate, word(made), self, bytes);
  if (moving != nullptr && made->deleter == real.deleter) {
    moving->to = made->context;
    made->deleter = delete_moved;
  }
  return word(made);
}

// These serve libraries' workspaces.
Word raw_alloc(Word self, Word bytes) { return from_pool(real.raw_alloc, self, bytes, 0); }
Word raw_alloc_with_stream(Word self, Word bytes, Word stream) {
  return from_pool(real.raw_alloc_with_stream, self, bytes, stream);
}

void raw_delete(Word self, void* block) {
  if (!guarded::give_back(block)) real.raw_delete(self, word(block), 0, 0, 0, 0);
}

// raw_deallocate() calls it on what allocate() made. The Python bindings only compare it with the deleters of
// the tensors in a graph's pool.
Deleter raw_deleter(Word /*self*/) {
  const void* caller = __builtin_return_address(0);
  bool compares = false;
  shielded([&] { compares = path_at(caller).ends_with("/libtorch_python.so"); });
  return compares ? real.deleter : delete_either;
}

// The real one skips what has another deleter than its own.
void record_stream(Word self, const DataPtr* tensor, Stream stream) {
  if (tensor->deleter == delete_guarded) {
    CUstream handle = real.handle_of(&stream);
    shielded(
        [&] { guard::use_on(word(tensor->data), handle, static_cast<std::int8_t>(stream.device >> 8)); });
  }
  DataPtr own = *tensor;
  if (own.deleter == delete_moved) own.deleter = real.deleter;
  real.record_stream(self, word(&own), stream.device, stream.id, 0, 0);
}

void begin_pool(Word self, Word a, Word b, Word c, Word d) {
  real.begin_pool(self, a, b, c, d, 0);
  ++private_pools;
}

void end_pool(Word self, Word a, Word b, Word c) {
  real.end_pool(self, a, b, c, 0, 0);
  for (int open = private_pools; open > 0 && !private_pools.compare_exchange_weak(open, open - 1);) {
  }
}

void empty_cache(Word self, Word a, Word b) {
  shielded([] { guard::give_back(); });
  real.empty_cache(self, a, b, 0, 0, 0);
}

// Between GPUs without peer access, only this call can copy virtual memory. PyTorch uses it for its own.
int copy(Word self, void* to, int to_device, const void* from, int from_device, Word bytes, CUstream stream,
         bool peers) {
  if (!peers && to_device != from_device && real.cuda_copy_peer != nullptr && !state::any_capture())
    return real.cuda_copy_peer(to, to_device, from, from_device, bytes, stream);
  const auto real_copy = reinterpret_cast<decltype(&copy)>(reinterpret_cast<void*>(real.copy));
  return real_copy(self, to, to_device, from, from_device, bytes, stream, peers);
}

bool adds_up(const Statistics::Counts& counts) {
  return counts[0].current == counts[1].current + counts[2].current && counts[0].peak >= counts[0].current;
}

// The two peaks need not have come at once, so their sum is an upper bound.
void add(Statistics::Counts& counts, const guarded::Tally& ours) {
  for (guarded::Tally* each : {&counts.front(), &counts.back()}) {
    *each = {each->current + ours.current, each->peak + ours.peak, each->added + ours.added,
             each->removed + ours.removed};
  }
}

// Programs size their batches and caches by these.
Word statistics(Statistics* all, Word self, std::int8_t device) {
  real.statistics(word(all), self, device, 0, 0, 0);
  if (!adds_up(all->allocations) || !adds_up(all->active) || !adds_up(all->allocated_bytes) ||
      !adds_up(all->reserved_bytes))
    return word(all);
  const guarded::Usage ours = guarded::usage(pytorch, device);
  add(all->allocations, ours.blocks);
  add(all->active, ours.blocks);
  add(all->allocated_bytes, ours.bytes);
  add(all->reserved_bytes, ours.bytes);
  return word(all);
}

void reset_peaks(Word self, std::int8_t device) {
  real.reset_peaks(self, device, 0, 0, 0, 0);
  guarded::reset_peaks(pytorch, device);
}

void reset_totals(Word self, std::int8_t device) {
  real.reset_totals(self, device, 0, 0, 0, 0);
  guarded::reset_totals(pytorch, device);
}

// Another process can open only the pool's memory. Resizing a storage moves it, even to the size that it has.
// The copy is in this thread's stream, which is in no order with those that write the tensor before and
// after.
python::Object* share(python::Object* real_share, python::Object* arguments, python::Object* keywords) {
  {
    const auto storage =
        python::Reference::borrowed(python::call<python::Object*>("PyTuple_GetItem", arguments, 0L));
    const auto ask = [&](const char* method) { return storage[method].step("PyObject_CallObject", nullptr); };
    const python::Reference address = ask("data_ptr");
    Move move{address.get() != nullptr ? python::call<void*>("PyLong_AsVoidPtr", address.get()) : nullptr};
    if (guarded::holds(move.from)) {
      shielded([&] { guard::await_work_on(word(move.from)); });
      moving = &move;
      storage["resize_"](ask("nbytes"));
      moving = nullptr;
      shielded([&] { guard::await_work_on(word(move.from)); });
    }
  }
  return python::call<python::Object*>("PyObject_Call", real_share, arguments, keywords);
}

std::string override_sharing() {
  constexpr int kWithKeywords = 3;
  static constinit struct {
    const char* name = "_share_cuda_";
    decltype(&share) function = share;
    int flags = kWithKeywords;
    const char* text = nullptr;
  } definition;
  const python::Reference type = python::imported("torch.storage")["UntypedStorage"];
  const python::Reference real_share = type[definition.name];
  if (real_share.get() == nullptr) return "";
  const python::Reference method =
      python::Reference(
          python::call<python::Object*>("PyCFunction_NewEx", &definition, real_share.get(), nullptr))
          .step("PyInstanceMethod_New");
  if (method.get() != nullptr &&
      python::call<int>("PyObject_SetAttrString", type.get(), definition.name, method.get()) != 0)
    python::call<void>("PyErr_Clear");
  return "";
}

bool find_functions(const void* library) {
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(symbol_beside(library, name));
    return function != nullptr;
  };
  find(real.cuda_free, "cudaFree");
  find(real.cuda_copy_peer, "cudaMemcpyPeerAsync");
  return find(real.current_stream, "_ZN3c104cuda20getCurrentCUDAStreamEa") &&
         find(real.handle_of, "_ZNK3c104cuda10CUDAStream6streamEv");
}

// A GPU's index is an int in older releases and a byte in newer ones. Until 2.2 a pool was bound to a stream.
bool replace_methods(VirtualMethods& methods) {
  const auto replace = [&](ShortFunction& original, auto* ours, std::initializer_list<const char*> patterns) {
    return std::ranges::any_of(patterns, [&](const char* pattern) {
      original = methods.replace(pattern, reinterpret_cast<void*>(ours));
      return original != nullptr;
    });
  };
  return replace(real.allocate, allocate, {"8allocateEm"}) &&
         replace(real.raw_alloc, raw_alloc, {"9raw_allocEm"}) &&
         replace(real.raw_alloc_with_stream, raw_alloc_with_stream,
                 {"21raw_alloc_with_streamEmP11CUstream_st"}) &&
         replace(real.raw_delete, raw_delete, {"10raw_deleteEPv"}) &&
         replace(real.raw_deleter, raw_deleter, {"11raw_deleterEv"}) &&
         replace(real.record_stream, record_stream, {"12recordStreamERKNS_7DataPtrENS0_10CUDAStreamE"}) &&
         replace(real.begin_pool, begin_pool,
                 {"19beginAllocateToPoolE[ai]St4pairIyyESt8functionIFbP11CUstream_stEE",
                  "25beginAllocateStreamToPoolE[ai]P11CUstream_stSt4pairIyyE"}) &&
         replace(real.end_pool, end_pool,
                 {"17endAllocateToPoolE[ai]St4pairIyyE", "23endAllocateStreamToPoolE[ai]P11CUstream_st"}) &&
         replace(real.empty_cache, empty_cache, {"10emptyCacheESt4pairIyyE", "10emptyCacheEv"}) &&
         replace(real.copy, copy, {"11memcpyAsyncEPviPKvimP11CUstream_stb"}) &&
         replace(real.statistics, statistics, {"14getDeviceStatsE[ai]"}) &&
         replace(real.reset_peaks, reset_peaks, {"14resetPeakStatsE[ai]"}) &&
         replace(real.reset_totals, reset_totals, {"21resetAccumulatedStatsE[ai]"});
}

// Another backend, a stripped library or an unknown method leaves PyTorch as it is.
void override_allocator(const void* library) {
  const auto* chosen =
      static_cast<void**>(symbol_beside(library, "_ZN3c104cuda20CUDACachingAllocator9allocatorE"));
  if (chosen == nullptr || *chosen == nullptr || !find_functions(library)) return;
  auto methods =
      VirtualMethods::of(*chosen, "3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator");
  if (!methods || !replace_methods(*methods)) return;
  real.deleter = reinterpret_cast<Deleter>(real.raw_deleter(word(*chosen), 0, 0, 0, 0, 0));
  methods->install();
  python::ask(override_sharing);
}

}  // namespace

// c10::cuda::device_count_ensure_non_zero(), which PyTorch calls just before it sets its allocator up. It may
// be the process's first use of CUDA, which CT_HOOK_PYTORCH would let pass.
#define CT_COUNT_DEVICES "_ZN3c104cuda28device_count_ensure_non_zeroEv"
extern "C" [[gnu::visibility("default")]] Word ct_pytorch_count_devices() {
  static constinit std::atomic<bool> tried = false;
  const ShortFunction count_devices = pytorch_function(CT_COUNT_DEVICES, __builtin_return_address(0));
  const Word count = count_devices(0, 0, 0, 0, 0, 0);
  if (state::startup() != nullptr && options().guard.on && !tried.exchange(true))
    shielded([&] { override_allocator(reinterpret_cast<const void*>(count_devices)); });
  return count;
}
asm(".symver ct_pytorch_count_devices, " CT_COUNT_DEVICES "@CUDATRACE");

}  // namespace cudatrace::interpose
