// What libcuda has set up in the kernel driver, as overheard from its requests.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "evidence/driver_layouts.h"
#include "evidence/driver_readings.h"

namespace cudatrace::evidence {

// Where a query goes.
struct Addressee {
  int descriptor = -1;
  nv::Handle client = 0;
  nv::Handle object = 0;
};

// libcuda makes one for each context.
struct Debugger {
  Addressee addressee;
  nv::Handle device = 0;
  // libcuda clears these as soon as it has read them, so they can only be overheard.
  std::vector<nv::SmError> errors;
  bool told = false;  // its fault has been handed out
};

// How to read at an address.
struct Window {
  Addressee debugger;
  nv::Handle memory = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // up to the mapping's end
  std::uint64_t serial = 0;
};

// Not thread-safe. It only reads the requests, and never past the part of them that it knows.
class DriverObjects {
 public:
  // What a request takes away is forgotten before it is sent, and what it adds is noted after it has
  // succeeded. So a handle or an address that another thread gets at once is never taken for the old one.
  void before(unsigned long request, const void* argument);
  void after(int descriptor, unsigned long request, const void* argument);

  void set_release(std::string release);
  // Empty until it is set, and an empty string if the driver would not tell.
  const std::optional<std::string>& release() const { return release_; }
  // Null if the release is not known, or a request did not fit it.
  const nv::Layout* layout() const { return layout_; }

  std::vector<Debugger>& debuggers() { return debuggers_; }
  std::optional<nv::Uuid> gpu_of(const Debugger& debugger) const;
  // Changes whenever a context is made or destroyed.
  std::uint64_t context_changes() const { return context_changes_; }

  std::optional<Range> mapping_at(std::uint64_t address) const;
  std::vector<Range> all_mappings() const;
  std::optional<Window> window_at(std::uint64_t address) const;
  // Into the youngest memory that should be readable.
  std::optional<Window> any_window() const;

 private:
  struct Object {
    nv::Handle device = 0;
    bool plain = false;        // if it is mapped, it is memory, and not registers or the like
    std::uint64_t serial = 0;  // handles are reused
  };
  struct Mapping {
    std::uint64_t bytes = 0;
    std::uint64_t offset = 0;
    nv::Handle client = 0;
    nv::Handle memory = 0;
    std::uint64_t serial = 0;  // of the memory; 0 if we did not see it made
  };
  using Mappings = std::map<std::uint64_t, Mapping>;

  static std::uint64_t key(nv::Handle client, nv::Handle object) {
    return std::uint64_t{client} << 32 | object;
  }
  Object object(nv::Handle client, nv::Handle handle) const;
  const Mappings::value_type* find_mapping(std::uint64_t address) const;

  void note_object(int descriptor, const nv::Maker& maker, const void* argument);
  void note_debugger(int descriptor, const nv::Allocation& allocation);
  void note_errors(const nv::Control& control);
  void note_mapping(const void* argument);
  void forget_object(const nv::ObjectHead& freed);
  void forget_mappings(nv::RangeHead range);

  std::optional<std::string> release_;
  const nv::Layout* layout_ = nullptr;
  bool proven_ = false;
  std::unordered_map<std::uint64_t, Object> objects_;
  std::unordered_map<std::uint64_t, nv::Uuid> gpus_;  // of devices
  std::uint64_t last_serial_ = 0;
  std::vector<Debugger> debuggers_;
  std::uint64_t context_changes_ = 0;
  std::unordered_map<std::uint64_t, std::uint64_t> range_bytes_;  // by start
  Mappings mappings_;
};

}  // namespace cudatrace::evidence
