// Sums up PyTorch's memory in the user's terms: tensors by line, piles, and the cache.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::evidence {

// As it was when the shortage was measured, in blocks of `reserved` bytes. Nothing if tensors are not
// followed.
std::optional<explain::TensorPool> survey_tensors(const Refusal& refusal, std::uint64_t reserved);

// In a stripped program, the place of every allocation may be the same offset in its cudart.
enum class Offsets { are_lines, tell_nothing };

// One holding for each place, largest first, without those that are too small to matter beside `held`.
std::vector<explain::Holding> merge_by_line(const std::vector<explain::Holding>& holdings, std::uint64_t held,
                                            Offsets offsets);

}  // namespace cudatrace::evidence
