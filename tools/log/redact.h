// Masks what a user would not want in a public issue.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

class Redactor {
 public:
  // A redactor that is not enabled masks nothing.
  explicit Redactor(bool enabled) : enabled_(enabled) {}

  // Learns a job's home folders, users and hosts, and the secrets in its command lines.
  void learn(const Job& job);

  // Masks what was learnt, anyone's home folder, and what looks like a token. All output goes through this.
  std::string text(std::string_view text) const;
  // A command line in shell quoting, without the values of arguments that name a secret or a host.
  std::string command(const std::vector<std::string>& words) const;
  // The same for one variable's value.
  std::string value(std::string_view name, std::string_view value) const;

  // Text that the program composed, such as an exception's: without what is quoted in it.
  std::string message(std::string_view text) const;
  // A stack with its source lines and paths masked.
  report::LoggedStack stack(const report::LoggedStack& stack) const;

  bool enabled() const { return enabled_; }

 private:
  void learn_identity(const std::string& host, const std::string& user, const std::string& home);
  void learn_command(const std::vector<std::string>& words);
  void add(const std::string& word, const std::string& mask);
  std::string mask_words(std::string_view text) const;

  bool enabled_;
  int hosts_ = 0;
  std::map<std::string, std::string, std::less<>> masks_;
  std::set<std::size_t, std::greater<>> lengths_;                     // of the keys of masks_
  mutable std::map<std::vector<std::string>, std::string> commands_;  // ranks repeat them
};

}  // namespace cudatrace::tools
