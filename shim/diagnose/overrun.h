// Reports what the guard's canaries show.
#pragma once

#include "state/spoiled_canary.h"

namespace cudatrace::diagnose {

// One cause gives one finding, however many blocks it spoils.
void report_overrun(const state::SpoiledCanary& spoiled);

}  // namespace cudatrace::diagnose
