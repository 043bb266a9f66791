// The hidden subcommands that use the driver on a replay's behalf. Each leaves its answer in a file.
#pragma once

namespace cudatrace::replay {

// ANSWER. The answer is a tools::Inventory.
constexpr const char* kListGpus = "replay-gpus";
// ANSWER FOLDER LAUNCH SECONDS [OPTIONS], on the first visible GPU. The answer is an Outcome.
constexpr const char* kRunLaunch = "replay-launch";

}  // namespace cudatrace::replay
