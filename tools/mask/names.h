// The names that a job's logs tell of: those that must go, and those that must stay.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace cudatrace::tools::mask {

// Anyone's folder can be anywhere on shared storage, so there a folder's name is shown only if it is generic.
// The user's own folder and the places where software is installed are open. The names inside a Python
// package are its authors': torch/optim/adam.py is not Adam's.
enum class Place { shared, open, packages, package };

class Names {
 public:
  void learn_user(std::string_view user);
  void learn_home(std::string_view home);
  void learn_host(std::string_view host);
  void learn_kernel(std::string_view kernel);
  // Learns whose home a path is in, and which of its folders have spaces or punctuation in their names.
  void learn_path(std::string_view path);
  // The same, for a path that is known to end in a file.
  void learn_file(std::string_view path);
  void learn_secret(std::string_view value);

  // Whether this is a word in a kernel's name.
  bool is_kernel(std::string_view word) const { return kernels_.contains(word); }
  bool is_file(std::string_view name) const { return files_.contains(name); }
  bool has_secret(std::string_view word) const;

  // "<host1>" for a host of the job; any other word stays.
  std::string host(std::string_view word) const;
  // Without the names of users and hosts, also where they are a part of a word.
  std::string without_names(std::string_view text) const;
  // Without names, and without the folders that may be named after someone. The last part is taken for a
  // folder unless it is known, looks like a file, or `ends_in_file` says so.
  std::string path(std::string_view path, bool ends_in_file = false) const;
  // The length of the word or path at the start of a sentence.
  std::size_t path_length(std::string_view text) const;

 private:
  using Set = std::set<std::string, std::less<>>;

  void add(std::string_view name, const std::string& mask);
  void add_person(std::string_view name);
  std::string masked_part(std::string_view part, Place place, bool is_home, bool is_a_file) const;
  std::string numbered(std::string_view folder) const;
  std::size_t folder_length(std::string_view text, std::string_view parent) const;

  std::map<std::string, std::string, std::less<>> masks_;  // by name, in lower case
  std::set<std::size_t, std::greater<>> lengths_;          // of those names
  std::map<std::string, std::string, std::less<>> hosts_;
  std::size_t host_count_ = 0;
  Set users_;  // who ran the job
  Set homes_;
  Set kernels_;
  Set files_;
  Set packaged_files_;
  Set odd_folders_;
  Set paths_;
  Set secrets_;
  mutable std::map<std::string, std::size_t, std::less<>> folder_numbers_;
};

}  // namespace cudatrace::tools::mask
