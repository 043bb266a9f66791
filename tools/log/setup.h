// What a process ran on and with, as rows that can be listed or compared.
#pragma once

#include <string>
#include <vector>

#include "log/job.h"
#include "log/redact.h"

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

// Secrets in the command line and in variables are masked; names in the rest are left to Redactor::text.
std::vector<Fact> setup_of(const Process& process, const Redactor& redactor);
// Each fact once. Names are in the order in which the ranks show them, and one name's values stand together.
std::vector<SharedFact> setup_of(const Job& job, const Redactor& redactor);

}  // namespace cudatrace::tools
