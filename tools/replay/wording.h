// The phrases of a replay's output. They may hold a stranger's text, which only printing makes safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "snapshot/snapshot.h"

namespace cudatrace::replay {

// A line of output. Without a label it starts at the margin; a label of one space continues the row above.
struct Row {
  std::string label;
  std::string text;
};
using Rows = std::vector<Row>;

void print(const Rows& rows);
// Adds a row for each text, with the label on the first.
void add_rows(Rows& rows, std::string_view label, const std::vector<std::string>& texts);

// "python, process 4182, rank 3, 2026-01-31 09:30:00 UTC".
std::string describe(const snapshot::Origin& origin);
// "(3,0,0)".
std::string describe(const Dimensions& index);
std::string describe(const snapshot::Omission& omission);
std::string kernel_name(const snapshot::Launch& launch);
// "#5 gather, queued at train.py:16".
std::string describe(const snapshot::Launch& launch);
// "accessed an illegal address (error 700)".
std::string describe_error(int error);
// Fit to be pasted into a shell.
std::string replay_command(const std::string& folder, bool sanitize);

}  // namespace cudatrace::replay
