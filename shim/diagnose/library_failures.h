// Makes one finding of a library's failed status and of the CUDA failure behind it.
#pragma once

#include <memory>

#include "diagnose/diagnose.h"

namespace cudatrace::diagnose {

// Call while the library's call is still open.
void library_failed(const CallKey& key, bool may_be_answer,
                    const std::function<evidence::Refusal()>& describe);

// A library often recovers from a refused allocation or launch, so that waits for the library's own verdict.
// Gives the note that stands for it, or nothing if it is no such failure.
std::optional<FindingNumber> hold_for_library(const std::shared_ptr<const evidence::Refusal>& refusal,
                                              std::function<Finding()> tell);
// Each diagnosed CUDA failure comes by here. `told` says that it has a finding of its own.
void note_inside_library(const std::shared_ptr<const evidence::Refusal>& refusal, bool told);

}  // namespace cudatrace::diagnose
