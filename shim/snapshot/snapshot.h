// A snapshot as a plain value: all that it takes to run the suspects of a fault again, but for the contents
// of memory, which are streamed. docs/snapshots.md describes the files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/gpu.h"

namespace cudatrace::snapshot {

constexpr int kFormat = 1;

// The reader refuses more than this, and so does the writer.
constexpr std::size_t kMostLaunches = 64;               // and as many modules
constexpr std::size_t kMostEntries = 65'536;            // of any other list
constexpr std::size_t kMostArgumentBytes = 32'768;      // of one launch
constexpr std::size_t kMostTextBytes = 65'536;          // of one name or sentence
constexpr std::uint64_t kMostManifestBytes = 32 << 20;  // unpacked
constexpr std::uint64_t kMostCodeBytes = 1 << 30;       // all modules, with their variables
constexpr std::uint64_t kMostSavedBytes = std::uint64_t{64} << 30;
constexpr std::uint64_t kMostMappedBytes = std::uint64_t{1} << 40;
constexpr std::uint64_t kEndOfAddresses = std::uint64_t{1} << 47;

struct Origin {
  std::string version;  // of cudatrace
  std::string program;  // the executable's name, without its folder
  int pid = 0;
  std::optional<int> rank;
  std::int64_t time = 0;  // of the fault, in seconds since 1970
  std::string gpu;        // "NVIDIA H100"
  int capability = 0;     // 90
  int multiprocessors = 0;
  int driver = 0;  // as cuDriverGetVersion gives it
};

struct SourceLine {
  std::string file;
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

struct Fault {
  int error = 0;
  std::string summary;  // the finding's
  // Of the access, or of its 4 KiB page, if the driver told and it is no offset in shared or local memory.
  // Unless a mapping holds it, a replay keeps it unmapped.
  std::optional<std::uint64_t> address;
  std::vector<SourceLine> assertions;  // that failed
};

// A __device__, __managed__ or __constant__ variable. A replay finds it by name, at a new address.
struct Variable {
  std::string name;           // mangled
  std::uint64_t address = 0;  // 0 if unknown: pointers to it then cannot be made to follow it
  std::uint64_t bytes = 0;
  std::string contents;  // all of its bytes, or none: it then starts as the code initialises it
};

struct Module {
  std::string file;      // that held or loaded it, without its folder
  std::string cubin;     // the one that ran. One of these two may be empty
  std::string portable;  // PTX text or a fatbin, for GPUs that the cubin does not fit
  std::vector<Variable> variables;
};

// A CUfunction_attribute that can be set, or a CUlimit.
struct Setting {
  std::uint32_t id = 0;
  std::uint64_t value = 0;
};

struct Launch {
  std::size_t module = 0;  // an index of Snapshot::modules
  std::string kernel;      // mangled
  std::uint64_t number = 0;
  std::string node;   // "node 3 of 7, replay 12", if it is in a graph
  std::string place;  // the user's line: "train.py:16"
  LaunchShape shape;
  // A replay applies those for clusters and cooperation; those that order launches mean nothing to it.
  std::vector<LaunchAttribute> attributes;
  // A replay allows the dynamic shared memory and the cluster size of the launch even if these do not.
  std::vector<Setting> function_attributes;
  std::string arguments;  // one buffer, with each argument at its parameter's offset
};

// Addresses that the GPU could reach. A replay maps them, in whole 2 MiB pages but for `host`, so ranges may
// share such a page. What no region covers reads as zeros.
struct Mapping {
  enum class Kind { device, host, managed };  // `host` is pinned or registered

  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  Kind kind = Kind::device;
  bool read_only = false;

  std::uint64_t end() const { return address + bytes; }
};

// Memory whose contents are saved.
struct Region {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return address + bytes; }
};

// Something that the faulting run had and a replay lacks.
struct Omission {
  enum class Kind {
    over_cap,    // memory beyond the cap on size or time, or the room on the disk
    unreadable,  // memory that the driver would not read
    variables,   // of a module
    handles,     // textures, surfaces and other objects that only the old process had
    suspect,     // work that cannot be replayed: a copy, or a kernel without code or arguments
    other,
  };

  Kind kind = Kind::other;
  std::string text;           // what and why, to follow "left out: ": "managed memory, which does not read"
  std::uint64_t address = 0;  // if it is one range
  std::uint64_t bytes = 0;    // if it is memory
};

struct Snapshot {
  Origin origin;
  Fault fault;
  std::vector<Setting> limits;  // of the context
  std::vector<Module> modules;
  std::vector<Launch> launches;   // the likeliest first; at least one
  std::vector<Mapping> mappings;  // in any order; none overlaps another
  std::vector<Region> regions;    // likewise; each lies in a mapping, or in several that adjoin
  std::vector<Omission> omissions;
};

}  // namespace cudatrace::snapshot
