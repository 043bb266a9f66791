// It changes the distance in each call instruction, and nothing in the function that is called. So every
// instruction stays where it was, for the breakpoints of debuggers and profilers.
#include "interpose/static_runtime.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/code_pages.h"
#include "base/options.h"
#include "interpose/runtime_code.h"
#include "processor/code.h"
#include "report/report.h"
#include "stack/libraries.h"
#include "stack/loader.h"

namespace cudatrace::interpose {
namespace {

// A stub's id has the copy's number, from 1, above its route.
constexpr int kCopyShift = 24;
// The search reads all of a file's code.
constexpr std::uint64_t kMostCodeUnasked = 64 << 20;

// One file's cudart. It is never freed, since a thread may still be in a call.
struct Copy {
  LoadedFile file;
  std::uint32_t unloads = 0;
  int version = 0;
  std::vector<void*> targets;  // by entry
};

constinit std::array<std::atomic<const Copy*>, 256> copies{};
constinit std::atomic<std::uint32_t> copies_made = 0;

// The newest, since another file may have taken the place of one that was unloaded.
const Copy* copy_at(const void* address) {
  for (std::size_t number = std::min<std::size_t>(copies_made, copies.size() - 1); number > 0; --number) {
    const Copy* copy = copies[number];
    if (copy != nullptr && copy->file.holds(address))
      return copy->file.path == path_at(address) ? copy : nullptr;
  }
  return nullptr;
}

// Quick, since every process asks it of each of its files. NVIDIA's libraries tell of their own failures.
bool may_hold_runtime(const LoadedFile& file) {
  const libraries::Library* known = libraries::find(file.path);
  if (known != nullptr && (known->owner == Owner::nvidia || known->owner == Owner::system)) return false;
  const stack::LoadedImage image(file);
  return !image.imports("dlvsym").empty() && !image.imports("mkfifo").empty();
}

bool is_wanted(const LoadedFile& file, std::optional<bool> asked) {
  std::uint64_t code_bytes = 0;
  for (const Elf64_Phdr& segment : file.segments)
    code_bytes += (segment.p_flags & PF_X) != 0 ? segment.p_filesz : 0;
  return asked.value_or(code_bytes <= kMostCodeUnasked);
}

// Below the file, because the heap grows from an executable's end. Null if there is no room.
std::uint8_t* map_within_reach(const std::vector<RuntimeCall>& calls, const LoadedFile& file,
                               std::size_t bytes) {
  const auto reaches = [](const void* from, const void* to) {
    const auto distance = reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from);
    return static_cast<std::uintptr_t>(std::abs(distance)) < processor::kCallReach;
  };
  for (std::uintptr_t gap = 1 << 20; gap < processor::kCallReach && gap < file.begin; gap *= 2) {
    void* memory = mmap(reinterpret_cast<void*>(file.begin - gap), bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) break;
    if (reaches(calls.front().at, memory) && reaches(calls.back().at, memory))
      return static_cast<std::uint8_t*>(memory);
    munmap(memory, bytes);
  }
  return nullptr;
}

// One thunk for each function that is called. Empty if they cannot be made.
std::map<const Entry*, const void*> make_thunks(const std::vector<RuntimeCall>& calls, const LoadedFile& file,
                                                std::uint32_t number) {
  std::map<const Entry*, const void*> thunks;
  for (const RuntimeCall& call : calls) thunks[call.entry];
  const std::size_t bytes = thunks.size() * processor::kThunkBytes;
  std::uint8_t* memory = map_within_reach(calls, file, bytes);
  if (memory == nullptr) return {};
  std::uint8_t* next = memory;
  for (auto& [entry, thunk] : thunks) {
    const auto id =
        number << kCopyShift | static_cast<std::uint32_t>(Route::looked_up) << 16 | entry->index();
    processor::write_thunk(next, ct_looked_up_stubs + entry->index() * kStubBytes, id);
    thunk = std::exchange(next, next + processor::kThunkBytes);
  }
  if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0) return thunks;
  munmap(memory, bytes);
  return {};
}

bool redirect(const LoadedFile& file, const std::vector<RuntimeCall>& calls,
              const std::map<const Entry*, const void*>& thunks) {
  const std::uint8_t* first = calls.front().at;
  return replace_code(file, {first, calls.back().at + processor::kCallBytes}, [&](std::uint8_t* copy) {
    for (const RuntimeCall& call : calls)
      processor::redirect_call(copy + (call.at - first), call.at, thunks.at(call.entry));
  });
}

// By a function that each release added. Zero for CUDA 10, which has other parameters and error numbers.
int version_of(const RuntimeFunctions& functions) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(functions, name, &RuntimeFunctions::value_type::second) != 0;
  };
  return has("cudaLogsCurrent")       ? 13000
         : has("cudaInitDevice")      ? 12000
         : has("cudaGetFuncBySymbol") ? 11000
                                      : 0;
}

// Returns what was lacking, if anything.
std::string_view follow(const LoadedFile& file) {
  const RuntimeFunctions functions = find_runtime_functions(file);
  const int version = version_of(functions);
  if (version == 0) return "no cudart of a known release is in it";
  const std::vector<RuntimeCall> calls = find_runtime_calls(file, functions);
  if (calls.empty()) return {};
  auto copy = std::make_unique<Copy>(Copy{file, unloads, version, std::vector<void*>(kEntryCount)});
  for (const RuntimeCall& call : calls) copy->targets[call.entry->index()] = call.target;
  const std::uint32_t number = ++copies_made;
  if (number >= copies.size()) return "too many files have had one";
  copies[number] = copy.release();
  const std::string path = stack::LoadedImage(file).path();
  for (const RuntimeCall& call : calls)
    stack::note_runtime_call(
        path, reinterpret_cast<std::uintptr_t>(call.at) + processor::kCallBytes - 1 - file.bias);
  const auto thunks = make_thunks(calls, file, number);
  if (!thunks.empty() && redirect(file, calls, thunks)) return {};
  copies[number] = nullptr;
  return "the file is gone, or the system does not let its calls be redirected";
}

}  // namespace

// options() would keep what it reads now, and the program may still set variables.
void follow_static_runtimes() {
  std::vector<LoadedFile> files = loaded_files();
  std::erase_if(files, std::not_fn(may_hold_runtime));
  if (files.empty()) return;
  const std::optional<bool> asked = parse_options(environ).static_runtime;
  for (const LoadedFile& file : files) {
    if (is_wanted(file, asked)) follow(file);
  }
}

void follow_static_runtime_at(const void* caller) {
  if (const Copy* copy = copy_at(caller); copy != nullptr && copy->unloads == unloads) return;
  const std::optional<LoadedFile> file = loaded_file_at(caller);
  if (!file || !may_hold_runtime(*file) || !is_wanted(*file, options().static_runtime)) return;
  if (const std::string_view lack = follow(*file); !lack.empty() && options().static_runtime.has_value()) {
    report::complain(
        fmt::format("errors that a static cudart in {} raises by itself stay unseen: {}", file->path, lack));
  }
}

void* static_target(Stub stub) {
  const Copy* copy = copies[stub.id >> kCopyShift];
  return copy != nullptr ? copy->targets[stub.index()] : nullptr;
}

int static_runtime_version(const void* function) {
  const Copy* copy = copy_at(function);
  return copy != nullptr ? copy->version : 0;
}

std::string static_error_name(int code) {
  struct Row {
    int code;
    char name[64];
  };
  static constexpr Row kRows[] = {
#include "runtime_errors.inc"
  };
  const Row* row = std::ranges::find(kRows, code, &Row::code);
  return row != std::end(kRows) ? row->name : fmt::format("error {}", code);
}

}  // namespace cudatrace::interpose
