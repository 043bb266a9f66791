// Collects what it takes to run the suspects of a fault again. docs/snapshots.md says what that is.
#pragma once

#include "base/poll.h"
#include "evidence/fault.h"
#include "evidence/snapshot_space.h"
#include "snapshot/snapshot.h"

namespace cudatrace::evidence {

class SnapshotCollector {
 public:
  // The search for pointers ends at `search_end`.
  SnapshotCollector(const GatheredFault& gathered, std::uint64_t cap, Clock::time_point search_end);

  // Without launches if no suspect can be replayed; the omissions then say why. The origin has only the GPU.
  snapshot::Snapshot collect();
  // Returns how many bytes were read, from the start.
  std::size_t read(std::uint64_t address, std::span<std::byte> into);

 private:
  // When a launch got its arguments, and when it was queued. For a graph's node these differ.
  using Moments = std::array<state::Tick, 2>;

  void describe_fault();
  void describe_gpu(int device);
  void add_suspects();
  // Returns why it cannot be replayed, or an empty string.
  std::string add_launch(const explain::Work& work, const state::Work& record);
  std::optional<std::size_t> module_of(const state::Kernel& kernel, int device);
  void read_variables(snapshot::Module& module);
  void add_memory();
  void note_what_stays_behind(const explain::Work& work);
  void omit(snapshot::Omission::Kind kind, std::string text, std::uint64_t bytes = 0);

  const GatheredFault& gathered_;
  std::uint64_t cap_;
  std::uint64_t bytes_left_;
  std::uint64_t code_bytes_ = 0;
  Clock::time_point search_end_;
  AddressSpace space_;
  GpuMemory memory_{UINT64_MAX, Clock::duration::max()};
  snapshot::Snapshot snapshot_;
  std::map<const state::Kernel*, std::optional<std::size_t>> modules_;
  std::vector<Moments> moments_;  // of each launch
};

}  // namespace cudatrace::evidence
