// How often the guard may do something costly: freely at first, and then at a steady rate.
#pragma once

#include <algorithm>

#include "base/poll.h"

namespace cudatrace::instrument::guard {

class Budget {
 public:
  Budget(double most, double each_second) : most_(most), each_second_(each_second), left_(most) {}

  // It may go into debt, or cheap uses would starve the costly ones.
  bool spend(double cost = 1) {
    const auto now = Clock::now();
    left_ = std::min(most_, left_ + Seconds(now - asked_).count() * each_second_);
    asked_ = now;
    if (left_ < 1) return false;
    left_ -= cost;
    return true;
  }

 private:
  double most_;
  double each_second_;
  double left_;
  Clock::time_point asked_ = Clock::now();
};

}  // namespace cudatrace::instrument::guard
