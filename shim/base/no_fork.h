// Keeps a fork from copying a lock that cudatrace has taken in the loader.
#pragma once

namespace cudatrace {

// Hold one around anything that walks the loader's list, libunwind included. A fork waits for it:
// a child that inherited the lock of that list, or one of libunwind's, would hang when it next needed it.
class NoFork {
 public:
  NoFork();
  ~NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
};

}  // namespace cudatrace
