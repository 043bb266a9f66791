// Tells the user, on stderr, what a long scan is doing.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace cudatrace::inspect {

// A terminal gets one line that is redrawn and then erased. A log gets a line every few seconds.
class Progress {
 public:
  Progress();
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void start_file(const std::string& name);
  // Call it often: it costs a look at the clock.
  void add_bytes(std::size_t count);

 private:
  bool terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point due_;
  std::size_t files_ = 0;
  std::size_t bytes_ = 0;
  std::string name_;
};

}  // namespace cudatrace::inspect
