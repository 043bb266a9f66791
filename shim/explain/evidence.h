// All that is known of a failure, as plain values. Explainers see nothing else, so they can be tested on
// evidence that was recorded elsewhere.
#pragma once

#include <climits>
#include <cstddef>
#include <map>
#include <variant>

#include "base/gpu.h"
#include "driver/call_traits.h"
#include "explain/earlier_calls.h"
#include "explain/readings.h"
#include "explain/rerun.h"

namespace cudatrace::explain {

using Bytes = std::vector<std::byte>;

// An allocation, or a tensor in one.
struct Block {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  Memory memory = Memory::device;
  int device = 0;
  bool pool = false;  // a framework hands out parts of it
  bool ended_with_context = false;
  Site made;
  Site freed;
  // It is one of PyTorch's tensors. `freed` is then set only if that was before the work was queued.
  bool tensor = false;
  bool rounded = false;  // the tensor may end before `bytes`
  bool guarded = false;  // nothing is mapped beside it, nor in it once it is freed
  bool array = false;    // the tensor is CuPy's

  std::uint64_t end() const { return address + bytes; }
};

// Where an address lay when it was handed over.
struct Placement {
  enum class Kind {
    null,
    inside,
    past_end,     // just behind `block`
    freed,        // before that moment
    freed_later,  // after it
    reallocated,  // freed before a graph's replay, and part of another allocation by then
    host,         // ordinary host memory
    unknown,
  };

  Kind kind = Kind::unknown;
  std::uint64_t address = 0;
  Block block;

  bool in_block() const { return kind != Kind::null && kind != Kind::host && kind != Kind::unknown; }
  std::uint64_t offset() const { return address - block.address; }
};

struct Argument {
  std::string type;  // empty if the kernel's name does not tell
  Bytes bytes;
};

// An address among the arguments. For a copy, argument 0 is the destination and 1 the source.
struct Pointer {
  std::size_t argument = 0;
  std::optional<std::size_t> offset;  // in a struct, where padding may look like a pointer too
  Placement where;
  bool reachable = true;  // false for another GPU's memory without peer access
};

struct Code {
  std::string name;  // demangled
  std::string mangled_name;
  std::string file;  // holds it or, if it was made at run time, loaded it
  bool made_at_run_time = false;
  KernelFacts facts;
};

struct Node {
  std::uint64_t number = 0;  // from 1
  std::uint64_t count = 0;
  std::uint64_t replay = 0;
  bool captured = true;  // false if it was added by a call
  Site made;
  Site edited;
};

struct LibraryArgument {
  std::string name;
  std::string type;  // without qualifiers: "float*"
  std::string text;
  std::int64_t value = 0;
  bool is_handle = false;
  std::vector<std::int64_t> elements;  // of an array of sizes, once the call has failed
  Placement where;                     // of a pointer, once a kernel has faulted
};

// A call of one of NVIDIA's libraries.
struct LibraryCall {
  std::string library;  // "cuBLAS"
  std::string name;
  std::vector<LibraryArgument> arguments;  // none in a major version whose signatures are unknown
  bool device_mode = false;                // its handle is known to read scalars on the GPU
  Site mode_set;

  // Of one that failed.
  std::string file;
  std::string status;
  std::string says;  // the library's last error, or a compiler's log
  bool compiles = false;
  bool searches = false;  // for an algorithm

  // The first argument that has one of these names, or null.
  const LibraryArgument* find(std::initializer_list<std::string_view> names) const;
  std::optional<std::int64_t> value_of(std::string_view argument) const;
};

// What a launch or a call is to the framework.
struct Operation {
  std::vector<std::string> names;  // PyTorch's, outermost first: "index", "nonzero"

  std::string node;         // in the backward pass: "GatherBackward0"
  Site forward;             // which made that node
  bool recomputes = false;  // a checkpoint, for that node

  std::string generated;  // under torch.compile: the whole path and the line of the code that launched it
  std::vector<std::string> fused;
  std::vector<Site> model_lines;  // from which the failure may come
};

// A whole record of one launch, copy or graph node.
struct Work {
  WorkKind kind = WorkKind::none;
  std::string call;
  std::uint64_t launch = 0;
  std::uint64_t queue_place = 0;  // the same for all nodes of one replay
  Site queued;
  std::optional<Node> node;
  int device = 0;
  std::string gpu;  // "GPU 0 (NVIDIA H100)"
  std::string stream;
  Code code;
  LaunchShape shape;
  std::vector<LaunchAttribute> attributes;
  CopyRange copy;
  std::vector<Argument> arguments;
  std::vector<Pointer> pointers;
  std::optional<LibraryCall> library;  // that queued it
  Operation operation;

  const Site& site() const { return node && node->made ? node->made : queued; }
};

// What machine/ makes of a failure that needs no traced program to explain.
struct Verdict {
  FindingId id = FindingId::unknown;
  std::string summary;
  std::string fix;
  std::string kernel;
  std::string module;
  std::vector<Detail> details;
};

// Work on another stream that was given a candidate's memory, with nothing to order the two.
struct Rival {
  Work work;
  Pointer shared;  // the candidate's
  Site freed;      // if the memory changed hands in between; if not, the rival may write it
};

// Work that may have faulted.
struct Candidate {
  enum class Standing {
    running,
    ended,      // but nothing shows that it did so without a bad store
    past_fence  // it had ended, and so had a marker that waits for all its stores
  };

  Work work;
  Standing standing = Standing::running;
  std::string doubt;         // why cudatrace cannot see all of it
  std::uint64_t runs = 0;    // how often its kernel was lately seen to finish
  CodePlace instruction;     // of the first warp error
  std::vector<Work> before;  // the last work that finished on its stream
  bool alone = false;        // no other stream had work
  std::optional<Verdict> missing_suffix;
  std::vector<Rival> rivals;
  Placement guarded;  // the block that the guard had at or beside the faulting address, when this was queued
};

struct Buffer {
  std::uint64_t address = 0;
  Bytes bytes;
};

// An error that GPU work raised after its call had returned.
struct Fault {
  int code = 0;
  std::string gpu;
  std::string attribution;  // the option's value
  std::string doubt;        // why the culprit may not be among the candidates
  std::vector<Candidate> candidates;
  std::string noticed_by;  // empty if no call of the program has returned the error
  Site noticed;

  Readings readings;
  Placement address;                   // of the access, if the readings have one
  std::vector<std::uint64_t> vtables;  // the host's tables of virtual functions in that page
  std::vector<Buffer> buffers;         // what the candidates' pointers lead to, as the fault left it
  unsigned reserved_shared_bytes = 0;  // what lies before a kernel's own shared memory
  bool reads_host_memory = false;      // the GPU can read ordinary host memory
  Rerun rerun;
};

// A limit that the driver does not tell is no limit, so that nothing is blamed on it.
struct LaunchLimits {
  Dimensions grid{INT_MAX, INT_MAX, INT_MAX};
  Dimensions block{INT_MAX, INT_MAX, INT_MAX};
  unsigned threads = INT_MAX;
  unsigned registers = INT_MAX;
  unsigned shared_bytes = INT_MAX;
  unsigned multiprocessors = 0;
  bool clusters = true;

  unsigned kernel_threads = INT_MAX;
  unsigned kernel_registers = 0;
  unsigned kernel_static_shared = 0;
  unsigned kernel_dynamic_shared = INT_MAX;
  Dimensions kernel_cluster{};
  bool kernel_large_clusters = true;
  unsigned kernel_local_bytes = 0;      // of each thread
  unsigned kernel_resident_blocks = 0;  // of this launch, on one multiprocessor; 0 if unknown

  unsigned resident_threads = 0;  // on one multiprocessor
  std::uint64_t stack_bytes = 0;  // the local memory that each of them has already
};

struct LaunchRequest {
  LaunchShape shape;
  Dimensions cluster{};  // zeros if the launch sets none
  std::uint64_t number = 0;
};

// An address among a call's arguments.
struct CallPointer {
  enum class Role { destination, source };

  Role role = Role::destination;
  bool must_be_device = false;
  Placement where;
};

// A value that a call was given, as an argument or behind one, or a limit that bears on it.
struct Field {
  std::string name;  // as the program spells it
  std::uint64_t value = 0;
  std::optional<Placement> where;    // if it is an address
  std::string text;                  // if it leads to a string
  std::string variable;              // of the host's, if it lies in one
  std::uint64_t variable_bytes = 0;  // from there on
};

// What one call, or one entry of a batch, asked for. The keys are the parameters' names in lower case, and
// those that evidence/request_*.cpp give to what the runtime and the driver spell differently.
struct Request {
  std::string call;
  std::map<std::string, Field> fields;
  std::map<std::string, std::string> names;  // of the kernels or variables on offer: mangled to demangled
};

struct Holding {
  Site site;
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  bool backward = false;  // they come from the backward pass of that line
};

struct OtherProcess {
  int pid = 0;
  std::string name;
  std::uint64_t bytes = 0;
};

// What JAX or TensorFlow took when it started.
struct Preallocation {
  enum class By { jax, tensorflow };

  By by = By::jax;
  Holding holding;
};

// Tensors that were kept from one turn of a loop to the next.
struct Pile {
  Holding holding;
  bool of_model = false;    // the site calls a model, inside which they were made
  bool incomplete = false;  // there are more than cudatrace follows
};

// One of PyTorch's blocks, which a tensor keeps from being released.
struct SplitBlock {
  std::uint64_t bytes = 0;
  std::uint64_t unused = 0;
  Site pinned_by;
};

// What PyTorch's allocator holds on one GPU.
struct TensorPool {
  std::uint64_t allocated = 0;  // as live tensors
  std::uint64_t cached = 0;     // the rest
  std::uint64_t in_model = 0;   // of the tensors, what a forward pass made
  std::uint64_t split = 0;      // of the cache, what shares its block with a tensor
  std::vector<Holding> lines;   // the largest few
  std::vector<Pile> piles;      // largest first
  SplitBlock worst;
};

// A request that PyTorch has given up on, and is about to raise an error for.
struct TensorRequest {
  std::uint64_t bytes = 0;
  std::uint64_t allocated = 0;  // by PyTorch's own count
  std::uint64_t reserved = 0;
  bool asked_driver = true;
};

// Memory at the moment at which an allocation failed.
struct Shortage {
  std::uint64_t free = 0;
  std::uint64_t total = 0;  // 0 if there was no context to ask
  std::uint64_t held = 0;
  std::vector<Holding> holders;      // the largest few
  std::vector<OtherProcess> others;  // largest first
  bool may_be_among_others = false;  // in a container, under another number
  bool by_pytorch = false;
  std::optional<TensorPool> tensors;  // its blocks are then not among the holders
  std::optional<Preallocation> preallocation;
  std::optional<int> main_device;  // another GPU, on which the process holds much more
};

struct Capturing {
  Site begun;
  int thread = 0;
  int mode = 0;  // a CUstreamCaptureMode
  std::uint64_t began = 0;
};

// A call that failed. A runtime call and the driver call that failed inside it are one.
struct Failure {
  FailedCall call;
  int code = 0;  // in today's numbering
  driver::Traits traits;
  bool is_answer = false;  // healthy programs take this error of this call as an answer
  std::string described;   // as the program knows it: "cudaMalloc", or "cuMemAlloc (inside cublasCreate)"
  Site site;
  int thread = 0;

  std::string caller;  // the file that made the call
  Owner caller_owner = Owner::user;
  bool by_nvidia_library = false;   // they try many things that may fail
  bool caller_has_runtime = false;  // a driver call that a cudart in that file may have made
  Owner author = Owner::user;       // of the first file on the stack that is not NVIDIA's

  std::string kernel;
  std::optional<LaunchRequest> launch;
  std::optional<int> attribute;  // of a kernel, which the call sets
  std::optional<int> ordinal;
  std::optional<std::uint64_t> bytes;
  std::vector<CallPointer> pointers;
  std::vector<Request> requests;  // the runtime's before the driver's

  int device = 0;
  std::string gpu;
  std::optional<std::size_t> device_count;
  std::optional<std::string> visible_devices;
  Site initialised;
  int forked_from = 0;  // the parent, if it initialised CUDA
  bool exiting = false;
  bool lacks_context = false;
  Site context_made;  // by another thread
  int context_thread = 0;
  LaunchLimits limits;
  std::optional<Shortage> shortage;
  std::optional<TensorRequest> tensor;
  std::optional<Capturing> capture;
  EarlierCalls earlier;
  std::optional<Verdict> verdict;
  bool other_code_fits = false;  // the refused image's file has others for this GPU, or has drawn a warning
  std::optional<LibraryCall> library;  // if the call is a library's
  std::vector<Failure> inner;          // and then at most one: the CUDA failure that caused it
  Operation operation;

  bool has(driver::Trait trait) const { return traits.has(trait); }
};

using Evidence = std::variant<Failure, Fault>;

std::string serialise(const Evidence& evidence);
// Throws if the text is not what serialise() wrote. Keys that are missing keep their defaults.
Evidence parse_evidence(std::string_view text);

}  // namespace cudatrace::explain
