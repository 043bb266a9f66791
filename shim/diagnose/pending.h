// The one list of findings whose fate depends on what the program does next.
#pragma once

#include <functional>

#include "explain/retry.h"
#include "stack/python_exception.h"

namespace cudatrace::diagnose {

// How the program ended, as seen from one case. All is zero before the end.
struct Ending {
  int status = 0;
  std::uint64_t progress_since = 0;
  const stack::PythonException* exception = nullptr;
};

struct Case {
  enum class Hold {
    none,       // it has been shown; if the program handles it and ends well, it becomes a note
    for_retry,  // it is shown unless the program handles it soon
    briefly,    // routine: it is told at the end, if it was about the last that the exiting thread did
    for_end,    // it is told at the end
  };

  Hold hold = Hold::none;
  FindingNumber number = FindingNumber::none;  // what stands for it in the log so far
  // Makes the finding, outside every lock. Nothing means that there is none.
  std::function<std::optional<Finding>(const Ending&)> tell;
  explain::Attempt attempt;
  std::string key;  // for_end: a later case with this key replaces it
};

// Adds a case of the calling thread's.
void add_case(Case added);
// If this thread's held allocation asked for as much, this is its retry. Takes it out, and returns its note.
std::optional<FindingNumber> take_first_try(const explain::Attempt& attempt);
// The thread has shown that it has no retry for a held load or lookup. Returns whether there was one.
bool show_held_load();
// How much the program has done with CUDA since it went on from this error. Nothing if it has not.
std::optional<std::uint64_t> progress_after(FindingNumber error);
// The thread has looked at its last error.
void note_checked();

}  // namespace cudatrace::diagnose
