// What has become of the handles among a call's arguments.
#pragma once

#include "evidence/records.h"

namespace cudatrace::evidence {

// It asks the driver nothing, allocates nothing and waits for no lock for long.
explain::Handle look_up_handle(driver::Object kind, std::uint64_t value);
// The calling thread's context, as the call's context or as its default stream.
explain::Handle implied_handle(driver::Object kind, std::uint64_t value);

void add_places(Places& places, explain::Handle& handle);
void add_places(Places& places, explain::EarlierCalls& earlier);

}  // namespace cudatrace::evidence
