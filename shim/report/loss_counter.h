// How `cudatrace run` hears of records that no file took. It is System V shared memory, which a process can
// reach with no descriptor to spare, as another user, in a chroot and with a full disk. Since any user can,
// it holds only numbers.
#pragma once

#include <cstdint>
#include <optional>

#include "report/records.h"

namespace cudatrace::report {

class LossCounter {
 public:
  // Makes a counter, and names it in the environment for the children of this process.
  static LossCounter create();
  // The one that the environment names, if that is within reach.
  static LossCounter find();

  // `error` is an errno value.
  void add(int error);
  std::optional<LostRecord> read() const;

 private:
  struct Shared;
  Shared* shared_ = nullptr;  // stays attached for the life of the process
};

}  // namespace cudatrace::report
