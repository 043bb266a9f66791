// Hands a refused call's arguments to the collectors, which read what lies behind them.
#pragma once

#include "evidence/refusal.h"
#include "interpose/call.h"

namespace cudatrace::interpose {

// Call it while the call's arguments are alive, and after `refusal` has got its code and their text.
void add_requests(const Call& call, evidence::Refusal& refusal);

}  // namespace cudatrace::interpose
