// Stacks of native and Python frames: captured cheaply, stored once, resolved only for a report.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pthread.h>

namespace cudatrace {

// Valid for the life of the process, and in its forked children.
enum class StackId : std::uint32_t { none = 0 };

// Whose code a frame is.
enum class Owner : std::uint8_t {
  user,       // the executable, its own libraries and scripts
  framework,  // installed packages, the interpreter and its standard library
  nvidia,     // the driver, cudart (also where it is linked statically and has symbols), cuBLAS, NCCL
  system,     // libc, libstdc++ and the like
};

struct Frame {
  std::string function;      // demangled
  std::string module;        // the path of the executable or library; empty in a Python frame
  std::uint64_t offset = 0;  // inside the call instruction, as addr2line takes it
  std::string build_id;
  std::string file;
  int line = 0;
  bool python = false;
  Owner owner = Owner::user;
};

namespace stack {

// The calling thread's stack, without cudatrace's own frames. On one of PyTorch's autograd threads
// it goes on with the Python frames of the thread that waits in backward(), where there is just one.
StackId capture();

// Call this after each dlclose. capture() sees an unloaded library by itself, except when another
// takes its place at once and makes the same calls from the same addresses.
void note_unload();

// A count that changes with each CUDA call of a thread, or null for a thread that made none. While
// it stands still, capture() takes a waiting thread to be in the same backward() as before.
using CallCounter = std::optional<std::uint64_t> (*)(pthread_t thread);
void set_call_counter(CallCounter counter);

// Innermost first, with Python frames in place of the interpreter's, and inlined calls as frames.
// Symbols only: no helper process is started, so native frames have no file and line.
std::vector<Frame> resolve_symbols(StackId stack);
// The same with source lines, for all of a finding's stacks at once. Bounded in time.
std::vector<std::vector<Frame>> resolve(const std::vector<StackId>& stacks);

// The innermost frame that is the user's own or, failing that, the innermost outside NVIDIA's code.
const Frame* own_frame(const std::vector<Frame>& frames);
// "train.py:6", or "app+0x1a2b" without a source line.
std::string place(const Frame& frame);
// The place of a stack's own frame, for use in a sentence; "an unknown place" if it has none.
std::string place(StackId stack);

// Whose a native file is, judging by its path.
Owner owner_of(std::string_view module);
// Says that a file has a cudart in it, which helps to find the user's frame if it is stripped.
void note_runtime_in(const std::string& module);
// Sets each frame's owner from its module, function and source file. Resolved stacks have had this.
void assign_owners(std::vector<Frame>& frames);
// In an optimised build without debug information, the function that nvcc writes to launch a kernel
// can only be told by its name. Given the kernel's demangled name, this makes that frame NVIDIA's.
void disown_launch_wrapper(std::vector<Frame>& frames, std::string_view kernel);

// A name that is not mangled is returned as it is.
std::string demangle(const std::string& name);
// A demangled name for a headline: no return type, parameters or namespaces, long template lists cut.
std::string short_name(std::string_view demangled);

}  // namespace stack
}  // namespace cudatrace
