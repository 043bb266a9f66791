// What a process ran on and with, as rows that can be listed or compared.
#pragma once

#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

enum class Topic { machine, libraries, packages, variables };

struct Fact {
  Topic topic;
  std::string name;
  std::string value;

  bool operator==(const Fact&) const = default;
  bool operator<(const Fact& other) const;
};

struct SharedFact {
  Fact fact;
  std::vector<const Process*> processes;
};

const char* title_of(Topic topic);
// Its name in JSON.
const char* key_of(Topic topic);

// In shell quoting, and clipped.
std::string command_line(const std::vector<std::string>& words);

std::vector<Fact> setup_of(const Process& process);
// Each fact once. Names are in the order in which the ranks show them, and one name's values stand together.
std::vector<SharedFact> setup_of(const Job& job);

}  // namespace cudatrace::tools
