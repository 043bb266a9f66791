// This process's two logs: the text and the JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "report/records.h"

namespace cudatrace::report::output {

// How the line of a `call` record begins.
constexpr std::string_view kCallStart = R"({"type":"call",)";

// "cudatrace[4182]".
std::string tag();
// The stamp of a record about something that happened at `now_ns`, by trace::now_ns().
Stamp stamp_at(std::uint64_t now_ns);
// The wall clock at a stamp's time 0, in microseconds since 1970.
std::uint64_t started_us();

// The expanded, absolute path, or an empty string.
const std::string& json_path();
bool text_has_colour();

// Text that its file does not take goes to stderr. The first failure of each log is complained of.
void write_text(std::string_view text);
// The same, for text that belongs in a notebook's cell as well.
void tell(std::string_view text);
// A line that the log does not take goes to the flight recorder's file, or else is counted as lost.
void write_json(std::string_view line);
// Stamps a record with the present time and writes it, if there is a JSON log.
void write(Record record);
// The same, unless an equal record has been written.
void write_once(Record record);
// One line about cudatrace itself, in both logs. Each text is said once.
void say(std::string_view text);

}  // namespace cudatrace::report::output
