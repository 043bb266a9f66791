#include "mask/names.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "mask/words.h"

namespace cudatrace::tools::mask {
namespace {

const std::string kUser = "<user>";
constexpr std::string_view kInPaths = "._-+~@%$";

// These identify nobody, and masking them would garble paths such as site-packages/nvidia.
bool is_nobody(std::string_view name) {
  return name.size() < 2 || is_listed(name, "admin builder jenkins localhost ray runner ubuntu user") ||
         (count_digits(name) == 0 && is_word(name) && is_generic(name));
}

bool holds_homes(std::string_view folder) {
  const std::vector<std::string> pieces = pieces_of(folder);
  return folder == "Documents and Settings" ||
         (pieces.size() == 1 && is_listed(pieces.front(), "home homes users people"));
}

// Clusters sort homes into folders such as /global/homes/a.
bool may_be_someone(std::string_view folder) { return folder.size() > 1 && !is_generic(folder); }

// The length of the "<dir1>" that starts the text, or 0.
std::size_t mask_length(std::string_view text) {
  if (!text.starts_with('<')) return 0;
  const std::size_t end = 1 + word_length(text.substr(1));
  return text.substr(end).starts_with('>') && starts_with_listed(text, "<user> <host <dir <masked>") ? end + 1
                                                                                                     : 0;
}

// Programs put the user's name into what they make in /tmp. Returns where it starts, or 0.
std::size_t name_in_temporary(std::string_view folder) {
  for (const std::string_view start : {"torchinductor_", "pytest-of-", "~"}) {
    if (folder.starts_with(start) && folder.size() > start.size()) return start.size();
  }
  return 0;
}

Place place_after(std::string_view folder, Place place, bool is_top) {
  if (folder == "site-packages" || folder == "dist-packages") return Place::packages;
  if (place == Place::packages || place == Place::package) return Place::package;
  if (is_top && is_listed(folder, "bin dev etc lib lib32 lib64 nix opt proc sbin snap sys usr"))
    return Place::open;
  if (holds_homes(folder) || is_listed(folder, "gpfs lustre media mnt nfs scratch shm tmp"))
    return Place::shared;
  return place;
}

}  // namespace

void Names::add(std::string_view name, const std::string& mask) {
  const std::string lower = lower_case(name);
  // A short number, such as a container's user 1000, would be found in versions.
  if (is_nobody(lower) || (count_digits(name) == name.size() && name.size() < 5)) return;
  masks_.emplace(lower, mask);
  lengths_.insert(lower.size());
}

void Names::add_person(std::string_view name) {
  constexpr std::size_t kShortestPart = 3;
  add(name, kUser);
  for (const std::string& part : split(name.substr(0, name.find('@')), " ._-,\\")) {
    if (part.size() >= kShortestPart) add(part, kUser);
  }
}

void Names::learn_user(std::string_view user) {
  if (!is_nobody(user) && users_.emplace(user).second) add_person(user);
}

void Names::learn_home(std::string_view home) {
  home = home.substr(0, home.find_last_not_of('/') + 1);
  // Containers and services have homes such as / and /tmp.
  if (!home.starts_with('/') || place_after(file_name(home), Place::open, false) != Place::open) return;
  homes_.emplace(home);
  learn_user(file_name(home));
  learn_path(home);
}

void Names::learn_host(std::string_view host) {
  if (host.empty() || host == "localhost" || hosts_.contains(host)) return;
  const std::string mask = fmt::format("<host{}>", ++host_count_);
  for (const std::string_view name : {host, has_ip_address(host) ? host : host.substr(0, host.find('.'))}) {
    hosts_.emplace(name, mask);
    add(name, mask);
  }
}

void Names::learn_kernel(std::string_view kernel) {
  for (std::string& word : split(kernel, " <>(),:*&[]")) kernels_.insert(std::move(word));
}

void Names::learn_path(std::string_view path) {
  if (!path.starts_with('/') || paths_.contains(path)) return;
  paths_.emplace(path);
  std::string parent;
  for (const std::string& part : split(path, "/")) {
    if (part == "site-packages" || part == "dist-packages") return;
    if (!is_word(part, kInPaths)) odd_folders_.insert(part);
    if (const std::size_t start = name_in_temporary(part)) add_person(part.substr(start));
    if (holds_homes(parent) && may_be_someone(part) && !has_file_ending(part)) add_person(part);
    if (part.size() > 1) parent = part;
  }
}

void Names::learn_file(std::string_view path) {
  if (path.empty()) return;
  learn_path(path);
  const std::string_view name = file_name(path);
  if (!is_file(name)) files_.emplace(name);
  const std::size_t packages = path.rfind("-packages/");
  if (packages != std::string_view::npos && std::ranges::count(path.substr(packages), '/') > 1)
    packaged_files_.emplace(name);
}

void Names::learn_secret(std::string_view value) {
  constexpr std::size_t kShortest = 4;  // not the 1 or the true of --use-auth-token
  if (value.size() >= kShortest && !is_listed(lower_case(value), "true false none")) secrets_.emplace(value);
}

bool Names::has_secret(std::string_view word) const {
  return std::ranges::any_of(secrets_, [&](const std::string& secret) { return contains(word, secret); });
}

std::string Names::host(std::string_view word) const {
  const auto known = hosts_.find(word);
  return known == hosts_.end() ? std::string(word) : known->second;
}

std::string Names::without_names(std::string_view text) const {
  // Shorter names are too often a part of other words: ada, adam.
  constexpr std::size_t kTellingLength = 6;
  const std::string lower = lower_case(text);
  const auto is_inside_run = [&](std::size_t at) {
    if (at == 0 || at >= text.size()) return false;
    if (is_digit(text[at - 1])) return is_digit(text[at]);
    return is_letter(text[at - 1]) && is_letter(text[at]) && !(is_lower(text[at - 1]) && is_upper(text[at]));
  };
  const auto name_at = [&](std::size_t at) {
    for (const std::size_t length : lengths_) {
      if (length < kTellingLength && (is_inside_run(at) || is_inside_run(at + length))) continue;
      const auto found = masks_.find(std::string_view(lower).substr(at, length));
      if (found != masks_.end() && found->first.size() == length) return found;
    }
    return masks_.end();
  };
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const auto name = name_at(at);
    result += name == masks_.end() ? text.substr(at, 1) : name->second;
    at += name == masks_.end() ? 1 : name->first.size();
  }
  return result;
}

// Numbers keep two copies of a library apart.
std::string Names::numbered(std::string_view folder) const {
  return fmt::format("<dir{}>", folder_numbers_.emplace(folder, folder_numbers_.size() + 1).first->second);
}

std::string Names::masked_part(std::string_view part, Place place, bool is_home, bool is_a_file) const {
  if (is_token(part) || contains(part, "?") || (contains(part, "=") && names_a_credential(part)))
    return kMasked;
  if (place == Place::package || packaged_files_.contains(part) || mask_length(part) > 0)
    return std::string(part);
  if (const std::size_t start = name_in_temporary(part)) return std::string(part.substr(0, start)) + kUser;
  const bool may_be_named = !is_a_file && may_be_someone(part);
  if (users_.contains(part) || (is_home && may_be_named)) return kUser;
  if (place == Place::shared && may_be_named && !masks_.contains(lower_case(part))) return numbered(part);
  return without_names(part);
}

std::string Names::path(std::string_view path, bool ends_in_file) const {
  if (contains(path, "://")) return kMasked;
  std::string result;
  Place place = path.starts_with('/') || path.starts_with("..") ? Place::shared : Place::open;
  for (auto home = homes_.rbegin(); home != homes_.rend() && result.empty(); ++home) {
    if (path != *home && !path.starts_with(*home + '/')) continue;
    path.remove_prefix(home->size());
    result += '~';
    place = Place::open;
  }
  for (bool is_home = false; !path.empty();) {
    const std::string_view part = path.substr(0, path.find_first_of("/\\"));
    const bool is_top = result == "/";
    const bool is_a_file =
        part.size() == path.size() && ((ends_in_file && !is_home) || has_file_ending(part) || is_file(part));
    const Place next = place_after(part, place, is_top);
    // The folders that lead to another kind of place, such as /snap, are nobody's.
    result += place == Place::shared && next != place ? part : masked_part(part, place, is_home, is_a_file);
    place = users_.contains(part) || part == kUser || name_in_temporary(part) > 1 ? Place::open : next;
    if (part.size() > 1) is_home = place != Place::package && holds_homes(part);
    result += path.substr(part.size(), 1);
    path.remove_prefix(std::min(part.size() + 1, path.size()));
  }
  return result;
}

std::size_t Names::folder_length(std::string_view text, std::string_view parent) const {
  const auto word_end = [&](std::size_t at) {
    for (;;) {
      at += word_length(text.substr(at), kInPaths);
      const std::string_view rest = text.substr(at);
      const bool is_apostrophe = at > 0 && rest.size() > 1 && rest[0] == '\'' && is_letter(rest[1]);
      const std::size_t more = is_apostrophe ? 1 : mask_length(rest);
      if (more == 0) return at;
      at += more;
    }
  };
  std::size_t length = word_end(0);
  if (parent.empty() || length == 0) return length;
  for (const std::string& folder : odd_folders_) {
    if (text.starts_with(folder)) length = std::max(length, word_end(folder.size()));
  }
  // A name that no field of the log has may go on after a space: Jane Doe, or jane van doe/.
  constexpr int kMostWords = 3;
  std::size_t end = length;
  for (int words = 0; words < kMostWords && text.substr(end).starts_with(' '); ++words) {
    const std::size_t start = end + 1;
    if (text[end - 1] == '.' || has_file_ending(text.substr(0, end))) break;
    end = word_end(start);
    if (end == start) break;
    const bool is_capital = !is_lower(text[start]) && is_letter(text[start]);
    const bool goes_on = text.substr(end).starts_with('/');
    if (holds_homes(parent) ? goes_on || (is_capital && start == length + 1) : goes_on && is_capital)
      length = end;
  }
  return length;
}

std::size_t Names::path_length(std::string_view text) const {
  std::size_t length = folder_length(text, "");
  for (std::size_t start = 0; length < text.size() && text[length] == '/';) {
    const std::string_view parent = length == start ? "/" : text.substr(start, length - start);
    start = length + 1;
    length = start + folder_length(text.substr(start), parent);
  }
  // The sentence's full stop.
  return length > 1 && text[length - 1] == '.' && text[length - 2] != '.' ? length - 1 : length;
}

}  // namespace cudatrace::tools::mask
