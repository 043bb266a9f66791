// The doctor's results as JSON: for --json, and on their way from a child process to its parent.
#pragma once

#include <string>

#include "examination.h"

namespace cudatrace::doctor {

std::string encode(const Examination& examination);

std::string encode(const Rows& rows);
Rows decode_rows(const std::string& text);

}  // namespace cudatrace::doctor
