#include "mask/command_line.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "mask/values.h"
#include "mask/words.h"

namespace cudatrace::tools::mask {
namespace {

constexpr std::string_view kShells = "bash dash ksh sh zsh";
// Programs, and modules of Python, that run another.
constexpr std::string_view kLaunchers =
    "accelerate accelerate.commands.launch apptainer cd cProfile compute-sanitizer conda deepspeed env exec "
    "export "
    "horovodrun ipython julia micromamba mpi4py mpiexec mpirun ncu nice nohup nsys numactl pdb pixi poetry "
    "pytest python singularity srun stdbuf sudo taskset time timeout torch.distributed.launch "
    "torch.distributed.run torchrun uv vllm";

std::string_view without_version(std::string_view program) {
  return program.starts_with("python") && is_generic(program.substr(0, program.find_last_not_of('t') + 1))
             ? "python"
             : program;
}

bool is_launcher(std::string_view program) {
  return is_listed(without_version(program), kLaunchers) || is_listed(program, kShells);
}

// Not code, a URL or a whole command that happens to end in a file's name.
bool is_one_path(std::string_view word) {
  if (word.find_first_of("=:;\"\n") != std::string_view::npos || contains(word, " -")) return false;
  return !contains(word, " ") || (is_one_of(word.front(), "/.") && !contains(word, " /"));
}

bool is_script(std::string_view word) {
  return is_one_path(word) && (word.ends_with(".py") || word.ends_with(".sh") || word.ends_with(".jl"));
}

bool is_flag(std::string_view word) {
  return word.size() > 1 && word.starts_with('-') && (word[1] == '-' || is_letter(word[1]));
}

// Masks the words of one command, in their order.
class Words {
 public:
  explicit Words(const Names& names) : names_(names) {}

  std::string program(const std::string& word) {
    // A program that sets its title may have all its arguments in this word.
    const bool is_title =
        contains(word, " ") && !is_script(word) && !(is_one_path(word) && names_.is_file(file_name(word)));
    if (is_title) return script(word, names_);
    return start(word);
  }

  std::string next(const std::string& word) {
    const std::string flag = std::exchange(flag_, "");
    if (is_flag(word)) return is_dashed_secret(flag, word) ? kMasked : next_flag(word);
    if (word == "-" && is_launching_) return start(word);  // the script is on stdin
    const bool follows_private = names_something_private(flag);
    if (!follows_private) {
      if (std::optional<std::string> shown = what_is_launched(word, flag)) return *shown;
      if (std::optional<std::string> shown = assignment(word); shown && flag != "-p") return *shown;
    }
    // A list goes on after its first value, and some programs take a bare key before its value.
    const bool is_private = is_private_ && !follows_private;
    is_private_ |= names_something_private(word);
    if (is_private || may_be_pin(flag, word)) return kMasked;
    return value(flag, word, names_);
  }

 private:
  // Short flags that often stand for a password, a key or a token.
  static bool may_be_pin(std::string_view flag, std::string_view word) {
    return is_listed(flag, "-a -k -K -p -P -t -u -w") && count_digits(word) >= 4;
  }

  // A key may start with a dash, and a switch such as --use-auth-token may be followed by a flag.
  static bool is_dashed_secret(std::string_view flag, std::string_view word) {
    const std::string_view name = word.substr(0, word.find('='));
    return names_a_credential(flag) && name.size() > 2 && !(name.starts_with("--") && is_readable(name));
  }

  std::string start(const std::string& word) {
    launcher_ = file_name(word);
    is_launching_ = is_launcher(launcher_);
    is_private_ = false;
    return names_.path(word, true);
  }

  std::optional<std::string> what_is_launched(const std::string& word, std::string_view flag) {
    if (is_listed(launcher_, kShells) && !flag.starts_with("--") && flag.ends_with('c'))
      return script(word, names_);
    if (!is_launching_)
      return flag.empty() && !is_private_ && is_launcher(word) ? std::optional(start(word)) : std::nullopt;
    if (flag == "-c" && without_version(launcher_) == "python") {
      is_launching_ = false;
      return kMasked;
    }
    if (is_listed(flag, "-m --module") && is_word(word, "_.") && !is_script(word)) return start(word);
    if (is_listed(word, "launch profile run serve")) {
      if (word == "serve") flag_ = "--model";
      return word;
    }
    const std::string_view name = file_name(word);
    const bool is_program = is_launcher(name) || names_.is_file(name) ||
                            (flag.empty() && !is_private_ && word.starts_with("./") && !contains(name, "."));
    if (is_script(word) || (is_program && is_one_path(word))) return start(word);
    return std::nullopt;
  }

  // NAME=value for env, or key=value for Hydra. Base64 ends in equals signs too.
  std::optional<std::string> assignment(const std::string& word) const {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || equals + 1 == word.size() || word[equals + 1] == '=')
      return std::nullopt;
    const std::size_t start = word.find_first_not_of("+~");
    const std::string name = word.substr(start, equals - start);
    if (!is_readable(name)) return std::nullopt;
    return word.substr(0, equals + 1) + assigned(name, word.substr(equals + 1), names_);
  }

  std::string next_flag(const std::string& word) {
    if (word == "--") {
      is_private_ = false;
      return word;
    }
    const std::string name = word.substr(0, word.find('='));
    if (!is_flag_name(name)) {
      is_private_ = true;
      if (name.starts_with("--")) return kMasked;
      // A value that is glued to its flag: -j8, -psecret.
      const std::string flag = word.substr(0, 2);
      const std::string glued = word.substr(2);
      if (!is_word(flag, "-") || (flag[1] & 0x80) != 0) return kMasked;
      if (flag == "-m" && is_launching_ && is_readable(glued)) return flag + start(glued);
      is_private_ = !is_number(glued) || may_be_pin(flag, glued);
      return flag + (is_private_ ? kMasked : value(flag, glued, names_));
    }
    is_private_ = names_something_private(name);
    if (name == word) return flag_ = word;
    const std::string text = word.substr(name.size() + 1);
    return name + '=' + (may_be_pin(name, text) ? kMasked : value(name, text, names_));
  }

  static bool is_flag_name(std::string_view name) {
    constexpr std::size_t kLongestCluster = 4;
    if (name.starts_with("--")) {
      // Names such as --adam_beta1 have a digit or two; keys have more, or capitals among them.
      const auto is_plain = [](const std::string& part) {
        return is_readable(part) ||
               (part.size() <= 12 && count_digits(part) <= 2 && lower_case(part) == part);
      };
      return is_word(name, "-_.") && std::ranges::all_of(split(name, "-_."), is_plain);
    }
    if (!is_word(name, "-_") || count_digits(name) > 0) return false;
    const std::string bare = join(pieces_of(name), "_");
    return name.size() <= kLongestCluster ||
           is_listed(bare,
                     "batch batch_size device dtype epochs help host iterations model password size threads "
                     "token verbose");
  }

  const Names& names_;
  std::string flag_;          // the word before, if it was a flag without a value
  std::string launcher_;      // the last program named
  bool is_launching_ = true;  // the script or the program that does the work is yet to come
  bool is_private_ = false;   // since the last flag, something has named a secret
};

// Takes one word off a shell's text, and its quotes off the word.
std::string take_shell_word(std::string_view& text) {
  std::string word;
  char quote = 0;
  for (; !text.empty() && (quote != 0 || !is_one_of(text.front(), " \t\r\n;&|<>()")); text.remove_prefix(1)) {
    const char each = text.front();
    if (each == '\\' && quote != '\'' && text.size() > 1) {
      text.remove_prefix(1);
      if (text.front() != '\n') word += text.front();
    } else if (each == quote || (quote == 0 && is_one_of(each, "'\""))) {
      quote = quote == 0 ? each : '\0';
    } else {
      word += each;
    }
  }
  return word;
}

}  // namespace

std::vector<std::string> command(const std::vector<std::string>& words, const Names& names) {
  Words masker(names);
  std::vector<std::string> shown;
  shown.reserve(words.size());
  for (const std::string& word : words)
    shown.push_back(shown.empty() ? masker.program(word) : masker.next(word));
  return shown;
}

// Not every line of a script is a command, so its first word is shown only if it is known for a program.
std::string script(std::string_view text, const Names& names) {
  std::optional<Words> masker(names);
  std::string shown;
  while (!text.empty()) {
    if (is_one_of(text.front(), " \t\r\n;&|<>()")) {
      if (is_one_of(text.front(), "\n;&|")) masker.emplace(names);
      shown += text.front();
      text.remove_prefix(1);
    } else if (const std::string word = take_shell_word(text); !word.empty()) {
      const std::string masked = masker->next(word);
      shown += contains(masked, " ") ? '"' + masked + '"' : masked;
    }
  }
  return shown;
}

void learn_secrets(const std::vector<std::string>& words, Names& names) {
  std::string_view before;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (is_flag(before) && !contains(before, "=") && names_something_private(before) && !is_flag(word))
      names.learn_secret(word);
    if (equals != std::string::npos && names_something_private(word.substr(0, equals)))
      names.learn_secret(word.substr(equals + 1));
    before = word;
  }
}

}  // namespace cudatrace::tools::mask
