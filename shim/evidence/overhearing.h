// Listens to what libcuda sends to the kernel driver and prints to stderr.
#pragma once

#include <mutex>

#include "evidence/assertions.h"
#include "evidence/driver_objects.h"

namespace cudatrace::evidence {

// Call it before cuInit. It puts two hooks into the attached driver's own table of imports, so no other
// code's calls pass through them.
void overhear_driver();

struct Overheard {
  std::mutex mutex;  // never held across a request
  DriverObjects objects;
  PrintedAssertions assertions;
};
Overheard& overheard();

bool send_query(const Addressee& to, std::uint32_t command, void* parameters, std::uint32_t bytes);

// Sends a read-only query the way that libcuda's requests go. Returns whether it was answered.
template <typename Query>
bool ask(const Addressee& to, Query& query) {
  return send_query(to, Query::kCommand, &query, sizeof query);
}

}  // namespace cudatrace::evidence
