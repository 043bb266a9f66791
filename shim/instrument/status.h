// The process's side of `cudatrace status`.
#pragma once

#include "report/status_request.h"

namespace cudatrace::instrument {

void answer_status_request();

}  // namespace cudatrace::instrument
