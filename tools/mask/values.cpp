#include "mask/values.h"

#include <algorithm>

#include "base/text.h"
#include "mask/command_line.h"
#include "mask/words.h"

namespace cudatrace::tools::mask {
namespace {

// The last word of a flag's name.
constexpr std::string_view kHarmlessEndings =
    "accelerator activation algo algorithm amp arch architecture attention attn backbone backend device "
    "devices "
    "dtype engine gpu gpus impl implementation kernel layout loss model optim optimiser optimizer precision "
    "quant quantization sampler scheduler strategy tokenizer";
constexpr std::string_view kHarmlessNames =
    "compile_mode gres load_format log_level lr_scheduler_type model_id model_name model_name_or_path "
    "model_path model_type nnodes nproc_per_node pretrained_model_name_or_path";
// What a number of any length may count.
constexpr std::string_view kQuantities =
    "bytes count elements maxsize memory n samples seed size steps tokens";

// Variables that hold a choice among a library's own words.
constexpr std::string_view kSettings =
    "CUBLAS_WORKSPACE_CONFIG CUDATRACE_ATTRIBUTION CUDATRACE_ON_ERROR CUDATRACE_SUPPRESS "
    "CUDATRACE_SYNC_KERNELS "
    "CUDATRACE_SYNC_LAUNCHES CUDATRACE_TRACE_CALLS CUDATRACE_TRACE_SKIP CUDA_DEVICE_ORDER "
    "CUDA_MODULE_DATA_LOADING "
    "CUDA_MODULE_LOADING CUDA_VISIBLE_DEVICES CUPY_ACCELERATORS JAX_DEFAULT_MATMUL_PRECISION JAX_PLATFORMS "
    "JAX_PLATFORM_NAME JAX_TRACEBACK_FILTERING NCCL_ALGO NCCL_DEBUG NCCL_DEBUG_SUBSYS NCCL_IB_HCA "
    "NCCL_LAUNCH_MODE "
    "NCCL_NET NCCL_NET_GDR_LEVEL NCCL_NET_PLUGIN NCCL_P2P_LEVEL NCCL_PROTO NCCL_SOCKET_FAMILY "
    "NCCL_SOCKET_IFNAME "
    "NVIDIA_DRIVER_CAPABILITIES NVIDIA_VISIBLE_DEVICES NVSHMEM_BOOTSTRAP NVSHMEM_DEBUG "
    "NVSHMEM_REMOTE_TRANSPORT "
    "PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF TF_GPU_ALLOCATOR TF_GPU_THREAD_MODE TORCH_CPP_LOG_LEVEL "
    "TORCH_CUDA_ARCH_LIST TORCH_DISTRIBUTED_DEBUG TORCH_LOGS XLA_PYTHON_CLIENT_ALLOCATOR";

bool is_switch(std::string_view text) {
  return is_listed(lower_case(text), "true false yes no on off none null auto");
}

bool has_long_run(std::string_view text) {
  constexpr std::size_t kLongestRun = 19;
  return std::ranges::any_of(split(text, "_-.,:;/+=^*[] "), [](const std::string& run) {
    return run.size() > kLongestRun && !is_readable(run);
  });
}

// A longer number is more likely an account's or a telephone's.
bool is_harmless_number(std::string_view name, std::string_view text) {
  constexpr std::size_t kMostDigits = 9;
  if (!is_number(text)) return false;
  const std::vector<std::string> pieces = pieces_of(name);
  if (!pieces.empty() && is_listed(pieces.back(), kQuantities)) return true;
  return std::ranges::all_of(split(text, ",x"), [](const std::string& number) {
    return count_digits(number.substr(0, number.find('.'))) <= kMostDigits;
  });
}

// "meta-llama/Llama-3.1-8B" or "cuda:0", but no URL, login, host or key.
bool is_harmless_choice(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string start = text.substr(0, std::min(colon, text.find('/')));
  if (colon != std::string::npos &&
      (text.size() - colon > 4 || colon + 1 == text.size() || !is_digit(text[colon + 1])))
    return false;
  return is_word(text, "_-./:+") && !has_ip_address(text) && !may_be_host(start) && !is_token(text) &&
         !has_long_run(text);
}

bool is_path(std::string_view text) {
  return text.starts_with('/') || text.starts_with("~/") || text.starts_with("./") || text.starts_with("../");
}

bool is_harmless_setting(const std::string& item) {
  const std::size_t colon = item.find_first_of(":=");
  return is_word(item, "_-.:=+^*[]") && !has_ip_address(item) && !is_token(item) && !has_long_run(item) &&
         (colon == std::string::npos || !names_a_credential(item.substr(0, colon)));
}

bool is_version(std::string_view name, std::string_view text) {
  return name.ends_with("_VERSION") && is_digit(text.front()) && is_word(text, ".-+") && !has_long_run(text);
}

bool names_paths(std::string_view name) {
  const std::vector<std::string> pieces = pieces_of(name);
  return !pieces.empty() &&
         is_listed(pieces.back(), "dir directory file home json log path preload root snapshot");
}

// LD_PRELOAD may have spaces between its paths, and any path may have them inside.
std::string path_list(std::string_view text, const Names& names) {
  if (contains(text, "://")) return kMasked;
  std::string result;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, std::min(text.find(':'), text.find(" /")));
    const bool is_kept = item.empty() || is_path(item) || has_file_ending(item) || is_generic(item) ||
                         is_listed(item, "stderr stdout");
    result += is_kept ? names.path(item) : kMasked;
    result += text.substr(item.size(), 1);
    text.remove_prefix(std::min(item.size() + 1, text.size()));
  }
  return result;
}

}  // namespace

bool is_harmless_name(std::string_view name) {
  const std::vector<std::string> pieces = pieces_of(name);
  return !pieces.empty() && !names_something_private(name) &&
         (is_listed(pieces.back(), kHarmlessEndings) || is_listed(join(pieces, "_"), kHarmlessNames));
}

std::string value(std::string_view name, std::string_view text, const Names& names) {
  if (text.empty() || is_switch(text)) return std::string(text);
  // A single digit is a switch too: NCCL_IGNORE_HOST=1.
  if (text.size() == 1 && is_digit(text.front())) return std::string(text);
  if (names_something_private(name)) return kMasked;
  if (is_harmless_number(name, text)) return std::string(text);
  if (!is_harmless_name(name)) return kMasked;
  if (is_path(text)) return names.path(text, true);
  return std::ranges::all_of(split(text, ","), is_harmless_choice) ? names.path(text, true) : kMasked;
}

std::string variable(std::string_view name, std::string_view text, const Names& names) {
  if (text.empty() || is_version(name, text)) return std::string(text);
  if (is_listed(name, kSettings))
    return std::ranges::all_of(split(text, ",; "), is_harmless_setting) ? std::string(text) : kMasked;
  if (is_listed(name, "XLA_FLAGS TF_XLA_FLAGS") && trim(text).starts_with("--")) return script(text, names);
  if (names_paths(name) && !names_a_credential(name) && !is_number(text) && !is_switch(text))
    return path_list(text, names);
  return value(name, trim(text), names);
}

std::string assigned(std::string_view name, std::string_view text, const Names& names) {
  const bool is_for_cuda = starts_with_listed(name, "CU JAX_ LD_ NCCL_ NV PYTORCH_ TF_ TORCH TRITON_ XLA_");
  return is_for_cuda ? variable(name, text, names) : value(name, text, names);
}

}  // namespace cudatrace::tools::mask
