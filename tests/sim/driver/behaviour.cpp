// The twins of the kernels in kernels.cu, and of those that cudatrace adds.
#include "behaviour.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>

#include "evidence.h"
#include "kernel_arguments.h"
#include "memory.h"

namespace sim {
namespace {

CUresult noop(Execution) { return CUDA_SUCCESS; }

CUresult store(Execution run, CUdeviceptr out, long offset) {
  return write_word(run.context, out + offset * sizeof(int), 1);
}

CUresult store_first(Execution run, CUdeviceptr out) { return store(run, out, 0); }

CUresult store_after(Execution run, CUdeviceptr out, long offset, int milliseconds) {
  return run.progress.has_run_for(milliseconds) ? store(run, out, offset) : CUDA_ERROR_NOT_READY;
}

CUresult scatter_after(Execution run, CUdeviceptr index, CUdeviceptr out, int milliseconds) {
  return run.progress.has_run_for(milliseconds) ? store(run, out, read_word(index)) : CUDA_ERROR_NOT_READY;
}

CUresult store_from_last_block(Execution run, CUdeviceptr out) { return store(run, out, 0); }

CUresult store_in(Execution run, Tensor tensor, long offset) {
  return store(run, reinterpret_cast<CUdeviceptr>(tensor.data), offset);
}

CUresult add(Execution run, CUdeviceptr total, int amount) {
  const CUresult fault = check_word(run.context, total);
  last_access()->kind = AccessKind::atomic;
  if (fault != CUDA_SUCCESS) return fault;
  return write_word(run.context, total, read_word(total) + amount);
}

CUresult check_index(Execution, int index, int size) {
  if (index < size) return CUDA_SUCCESS;
  return fail_assertion("kernels.cu", 48, "void check_index(int, int)", "index < size");
}

CUresult spin(Execution run, int milliseconds) {
  return run.progress.has_run_for(milliseconds) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult await_flag(Execution run, CUdeviceptr flags, int milliseconds) {
  if (const CUresult fault = check_word(run.context, flags)) return fault;
  if (read_word(flags) == 0 && !run.progress.has_run_for(milliseconds)) return CUDA_ERROR_NOT_READY;
  return write_word(run.context, flags + sizeof(int), read_word(flags));
}

CUresult raise_error(Execution, int code) { return static_cast<CUresult>(code); }

CUresult mark(Execution run, CUdeviceptr word, unsigned value, unsigned /*multiprocessors*/) {
  if (const CUresult fault = write_word(run.context, word, value)) return fault;
  return write_word(run.context, word + sizeof value, value);  // the proof
}

CUresult clear(Execution run, CUdeviceptr words, unsigned count) {
  for (unsigned i = 0; i < 2 * count; ++i) {
    if (const CUresult fault = write_word(run.context, words + i * sizeof(unsigned), 0)) return fault;
  }
  return CUDA_SUCCESS;
}

CUresult hold(Execution run, CUdeviceptr words) {
  const auto step = [&] { return write_word(run.context, words, read_word(words) + 1); };
  if (run.progress.started == Clock::time_point{}) step();
  return run.progress.has_run_for(100) || read_word(words + 8) != 0 ? step() : CUDA_ERROR_NOT_READY;
}

// Claims the next place for a T among packed arguments.
template <typename T>
Parameter next_parameter(size_t& end) {
  const size_t offset = (end + alignof(T) - 1) / alignof(T) * alignof(T);
  end = offset + sizeof(T);
  return {offset, sizeof(T)};
}

template <typename T>
T next_argument(const char* arguments, size_t& end) {
  T value;
  std::memcpy(&value, arguments + next_parameter<T>(end).offset, sizeof value);
  return value;
}

// Takes the parameter layout from the twin's own signature.
template <typename... Arguments>
Behaviour twin(CUresult (*function)(Execution, Arguments...), Behaviour behaviour = {}) {
  [[maybe_unused]] size_t end = 0;
  behaviour.parameters = {next_parameter<Arguments>(end)...};
  behaviour.run = [function](Execution run, [[maybe_unused]] const char* arguments) {
    [[maybe_unused]] size_t read = 0;
    return std::apply(function, std::tuple{run, next_argument<Arguments>(arguments, read)...});
  };
  return behaviour;
}

struct Behaviours {
  std::map<std::string_view, Behaviour> by_name = {
      {"noop", twin(noop)},
      {"add", twin(add)},
      {"store", twin(store)},
      {"store_after", twin(store_after)},
      {"store_from_last_block", twin(store_from_last_block)},
      {"scatter_after", twin(scatter_after)},
      {"store_in", twin(store_in)},
      {"check_index", twin(check_index)},
      {"spin", twin(spin)},
      {"await_flag", twin(await_flag)},
      {"tiled", twin(store_first, {.static_shared_bytes = kTileBytes})},
      {"bounded", twin(store_first, {.launch_bound = kBoundedThreads})},
      {"register_hungry", twin(store_first, {.registers = 128})},
      {"raise_error", twin(raise_error)},
      {"cudatrace_hold", twin(hold)},
      {"cudatrace_mark", twin(mark)},
      {"cudatrace_clear", twin(clear)}};
};

// "store" from "_Z5storePil".
std::string_view identifier(std::string_view name) {
  if (!name.starts_with("_Z")) return name;
  size_t length = 0;
  const char* start = std::from_chars(name.data() + 2, name.data() + name.size(), length).ptr;
  return name.substr(start - name.data(), length);
}

}  // namespace

const Behaviour& behaviour_of(std::string_view name) {
  const auto& known = the<Behaviours>().by_name;
  const auto found = known.find(identifier(name));
  const char* stand_in = std::getenv("CUDASIM_UNKNOWN_KERNELS");
  return found != known.end() ? found->second : known.at(stand_in != nullptr ? stand_in : "noop");
}

}  // namespace sim
