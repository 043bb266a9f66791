#include "mask/words.h"

#include <algorithm>

#include "base/text.h"
#include "report/process.h"

namespace cudatrace::tools::mask {
namespace {

// No word here may be a person's name.
constexpr std::string_view kGeneric =
    // Folders
    "afs anaconda app apps bin build builds cache cached checkpoints cluster code compat compute conda data "
    "dataset datasets debug deps dev dist driver drivers dynload env envs etc export extensions external "
    "files fs fsx global gnu gpfs group groups home homes hub huggingface include install lib libs linux "
    "local log logs lustre mamba mambaforge media micromamba miniconda miniforge mnt model models modules "
    "net nfs nv opt out output packages people pixi pkgs project projects py pyenv python release repo repos "
    "results root run runs sbin scratch scripts share shared shm site snapshots software spack src srv "
    "storage stubs sw system targets test tests tmp tools toolkit users usr utils uv var venv venvs versions "
    "virtualenvs work workspace wsl v x aarch arm sbsa "
    // Software
    "cu cublas cuda cudart cudatrace cudnn cufft cupti cupy curand cusolver cusparse gcc hpc jax math mpi "
    "nccl numba numpy nvidia nvjitlink nvrtc nvshmem openmpi pytorch sdk tensorflow tensorrt torch "
    "torchinductor transformers triton vllm xla "
    // Threads, types and operations
    "autograd host loader main pt thread train watchdog worker bf bfloat complex conv cpu d float fp gpu int "
    "mat norm pool sm tf uint utf";

constexpr std::string_view kFileEndings =
    "a bin c cc ckpt cpp cu cubin cuh cxx engine fatbin gguf h hpp inl ipynb jl json jsonl log o onnx pt pth "
    "ptx py pyc pyx safetensors sh so txt";

constexpr std::string_view kPrivate =
    "access account addr address api card client code customer email endpoint host hostname hosts ip ips "
    "licence license login nonce patient phone private salt serial session ssn tel uid unlock user username";

// --key-dim, --pin-memory
bool names_a_quantity(const std::vector<std::string>& pieces) {
  return !pieces.empty() &&
         is_listed(pieces.back(), "budget count dim heads len length level limit lr memory size timeout");
}

template <typename Test>
std::size_t longest_run(std::string_view text, Test test) {
  std::size_t longest = 0;
  std::size_t run = 0;
  for (const char each : text) {
    run = test(each) ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest;
}

// A run of letters and digits.
bool is_readable_part(std::string_view part) {
  constexpr std::size_t kLongestAbbreviation = 5;
  constexpr std::size_t kLongestWord = 16;
  if (count_digits(part) > 0) {
    const std::size_t longest = is_upper(part.front()) && count_digits(part) == 3 ? 4 : 3;  // H100, fc1
    return is_generic(part) || (part.size() <= longest && is_letter(part.front()));
  }
  if (part.size() <= kLongestAbbreviation) return true;
  const std::vector<std::string> pieces = pieces_of(part);
  // Random letters change case at every other step.
  return pieces.size() * 4 <= part.size() + 1 &&
         std::ranges::all_of(pieces, [](const auto& piece) { return piece.size() <= kLongestWord; });
}

bool is_one_number(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t end = std::min(text.find_first_not_of("0123456789._"), text.size());
  if (count_digits(text.substr(0, end)) == 0 || std::ranges::count(text, '.') > 1) return false;
  const std::string unit = lower_case(text.substr(end));
  if (unit.starts_with('e'))
    return unit.size() <= 4 && unit.find_first_not_of("+-0123456789", 1) == unit.npos;
  return unit.empty() || is_listed(unit, "% b k m g t kb mb gb tb kib mib gib tib s ms us h d");
}

}  // namespace

std::size_t word_length(std::string_view text, std::string_view others) {
  const auto in_word = [&](char each) { return is_alphanumeric(each) || is_one_of(each, others); };
  return std::ranges::find_if_not(text, in_word) - text.begin();
}

std::size_t count_digits(std::string_view text) { return std::ranges::count_if(text, is_digit); }

bool is_listed(std::string_view word, std::string_view list) {
  if (word.empty() || contains(word, " ")) return false;
  for (std::size_t at = list.find(word); at != std::string_view::npos; at = list.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

bool starts_with_listed(std::string_view word, std::string_view list) {
  return std::ranges::any_of(split(list, " "), [&](const auto& start) { return word.starts_with(start); });
}

std::vector<std::string> pieces_of(std::string_view name) {
  std::vector<std::string> pieces;
  char before = ' ';
  for (const char each : name) {
    if (is_letter(each)) {
      if (!is_letter(before) || (is_lower(before) && is_upper(each))) pieces.emplace_back();
      pieces.back() += is_upper(each) ? static_cast<char>(each - 'A' + 'a') : each;
    }
    before = each;
  }
  return pieces;
}

bool is_generic(std::string_view name) {
  constexpr std::size_t kLongestVersionPart = 3;
  return is_word(name, "._-+") && longest_run(name, is_digit) <= kLongestVersionPart &&
         !has_ip_address(name) &&
         std::ranges::all_of(pieces_of(name), [](const auto& piece) { return is_listed(piece, kGeneric); });
}

bool is_readable(std::string_view name) {
  constexpr std::size_t kLongestName = 80;
  return name.size() <= kLongestName && is_word(name, "_-./") && !is_token(name) && !has_ip_address(name) &&
         std::ranges::all_of(split(name, "_-./"), is_readable_part);
}

bool is_number(std::string_view text) {
  const std::vector<std::string> numbers = split(text, ",x");
  return !numbers.empty() && std::ranges::all_of(numbers, is_one_number);
}

bool has_ip_address(std::string_view text) {
  int dots = 0;
  for (std::size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at] == '.' && is_digit(text[at - 1]) && is_digit(text[at + 1])) {
      if (++dots == 3) return true;
    } else if (!is_digit(text[at])) {
      dots = 0;
    }
  }
  return false;
}

bool has_file_ending(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return dot != std::string_view::npos &&
         (is_listed(name.substr(dot + 1), kFileEndings) || contains(name, ".so."));
}

bool may_be_host(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || dot == 0 || has_file_ending(name)) return false;
  const std::string_view ending = name.substr(dot + 1);
  return ending.size() > 1 && std::ranges::all_of(ending, is_letter) &&
         !starts_with_listed(name, "torch. numpy. np. jax. cupy. tf. nn.");
}

bool is_token(std::string_view word) {
  constexpr std::size_t kShortestKey = 16;
  return longest_run(word, is_alphanumeric) >= kShortestKey &&
         starts_with_listed(
             word,
             "hf_ sk- sk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- nvapi- xox AKIA ASIA AIza "
             "eyJ");
}

bool names_a_credential(std::string_view name) {
  const std::vector<std::string> pieces = pieces_of(name);
  return !names_a_quantity(pieces) && std::ranges::any_of(pieces, [](const std::string& piece) {
    return report::names_a_secret(piece) || piece.ends_with("keys") ||
           is_listed(piece,
                     "bearer cred creds cvv jwt mfa otp pass passcode pat pin pincode pins pw sig totp");
  });
}

bool names_something_private(std::string_view name) {
  const std::vector<std::string> pieces = pieces_of(name);
  const auto is_private = [](const std::string& piece) { return is_listed(piece, kPrivate); };
  return names_a_credential(name) || (!names_a_quantity(pieces) && std::ranges::any_of(pieces, is_private));
}

}  // namespace cudatrace::tools::mask
