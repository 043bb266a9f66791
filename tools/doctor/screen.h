// The doctor's report as text, printed as the results come in.
#pragma once

#include <string>

#include "examination.h"

namespace cudatrace::doctor {

class Screen {
 public:
  // A screen that is off prints nothing.
  explicit Screen(bool on);

  void heading(const std::string& text);
  void heading(const Gpu& gpu);
  void row(const Row& row);
  void rows(const Rows& rows);
  void verdict(const Verdict& verdict);

 private:
  void print(const std::string& line) const;
  std::string painted(const std::string& text, Status status) const;

  bool on_;
  bool colour_;
  Row previous_;
};

}  // namespace cudatrace::doctor
