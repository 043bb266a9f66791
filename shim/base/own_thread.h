// Threads of cudatrace's own.
#pragma once

#include <optional>

#include <pthread.h>

namespace cudatrace {

// Starts a joinable thread that none of the program's signals can land on. Empty if the system refuses.
std::optional<pthread_t> start_own_thread(void* (*run)(void*), void* argument = nullptr);

}  // namespace cudatrace
