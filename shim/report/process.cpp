#include "report/process.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "base/options.h"
#include "base/text.h"
#include "report/render.h"

namespace cudatrace::report {
namespace {

constexpr std::size_t kLongestCommand = 16 << 10;
constexpr std::size_t kLongestValue = 2000;

// The variables that bear on CUDA. An entry without "=" is a prefix.
constexpr auto kAllowed = std::to_array<std::string_view>({
    "CUDA_",
    "CUDATRACE_",
    "CUBLAS",
    "CUDNN_",
    "CUFFT_",
    "CUPY_",
    "NCCL_",
    "NVSHMEM_",
    "PYTORCH_",
    "TORCH_",
    "TORCHDYNAMO_",
    "TORCHINDUCTOR_",
    "TRITON_",
    "JAX_",
    "XLA_",
    "NUMBA_CUDA_",
    "TF_FORCE_",
    "TF_GPU_",
    "TF_XLA_",
    "NVIDIA_VISIBLE_DEVICES=",
    "NVIDIA_DRIVER_CAPABILITIES=",
    "NVIDIA_TF32_OVERRIDE=",
    "LD_LIBRARY_PATH=",
    "LD_PRELOAD=",
});

std::vector<Detail> allowed_variables() {
  std::vector<Detail> variables;
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view name = entry.substr(0, entry.find('='));
    const bool allowed =
        std::ranges::any_of(kAllowed, [&](auto prefix) { return entry.starts_with(prefix); });
    if (!allowed || name == entry || names_a_secret(name)) continue;
    variables.push_back({std::string(name), clip(entry.substr(name.size() + 1), kLongestValue)});
  }
  std::ranges::sort(variables, [](const auto& a, const auto& b) { return a.label < b.label; });
  return variables;
}

std::vector<std::string> command_line() {
  const std::string content = read_file("/proc/thread-self/cmdline", kLongestCommand);
  std::vector<std::string> words;
  for (std::size_t at = 0; at < content.size(); at += words.back().size() + 1)
    words.emplace_back(&content[at]);
  // A program that rewrites its title pads it with zeros.
  while (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

}  // namespace

std::string describe_system() {
  constexpr std::string_view kKey = "PRETTY_NAME=";
  std::string distribution;
  for (const std::string& line : split(read_file("/etc/os-release", 4096), "\n")) {
    if (line.starts_with(kKey)) distribution = join(split(line.substr(kKey.size()), "\""), "") + ", ";
  }
  utsname names{};
  uname(&names);
  return fmt::format("{}Linux {} {}, glibc {}", distribution, names.release, names.machine,
                     gnu_get_libc_version());
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

ProcessRecord describe_process() {
  ProcessRecord process{
      .version = CUDATRACE_VERSION,
      .parent = getppid(),
      .host = host_name(),
      // Not getpwuid, which loads libraries and may ask a directory server.
      .user = variable(variable("USER").empty() ? "LOGNAME" : "USER"),
      .home = variable("HOME"),
      .executable = executable_path(),
      .command = command_line(),
      .directory = link_target("/proc/thread-self/cwd"),
      .system = describe_system(),
      .variables = allowed_variables(),
      .sudo_user = variable("SUDO_USER"),
  };
  set_rank(process);
  return process;
}

bool names_a_secret(std::string_view name) {
  // "token" and "key" count only at the end: --tokenizer, --max-tokens and --key-dim are no secrets.
  constexpr auto kEndings =
      std::to_array<std::string_view>({"token", "key", "auth", "pwd", "-pass", "_pass", "dsn", "signature"});
  constexpr auto kParts = std::to_array<std::string_view>(
      {"secret", "passw", "passphrase", "credential", "authorization", "cookie", "access_key", "access-key"});
  const std::string lower = lower_case(name);
  return std::ranges::any_of(kEndings, [&](auto ending) { return lower.ends_with(ending); }) ||
         std::ranges::any_of(kParts, [&](auto part) { return contains(lower, part); });
}

int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

std::string thread_name() {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return name.data();
}

}  // namespace cudatrace::report
