// An allocation failed: who holds the memory, and which of them is to blame.
#include <fmt/core.h>
#include <algorithm>
#include <span>
#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostProcesses = 4;
// On a full GPU, any crumb would have made room for a small request. To be blamed takes an eighth of it.
constexpr std::uint64_t kBlamedShare = 8;
constexpr std::uint64_t kLargeShare = 4;
constexpr std::uint64_t kManyTensors = 8;

struct Reason {
  std::string kind;
  std::uint64_t bytes = 0;  // that its fix would make free
  std::string because;      // empty if the totals say it all
  std::string fix;
  std::optional<Related> related;
};

// The failure and its shortage, with the figures that every reason needs.
struct Need {
  const Failure& failure;
  const Shortage& shortage;
  std::uint64_t bytes = failure.tensor ? failure.tensor->bytes : failure.bytes.value_or(0);
  bool over_limit = failure.tensor && !failure.tensor->asked_driver && bytes <= shortage.free;
  const std::string& place = failure.site.place;
};

std::uint64_t less(std::uint64_t bytes, std::uint64_t by) { return bytes - std::min(bytes, by); }

std::string share_of_gpu(std::uint64_t bytes, const Shortage& shortage) {
  return fmt::format("{:.0f}% of the GPU",
                     100 * static_cast<double>(bytes) / static_cast<double>(shortage.total));
}

std::uint64_t held_by_others(const Shortage& shortage) {
  std::uint64_t bytes = 0;
  for (const OtherProcess& each : shortage.others) bytes += each.bytes;
  return shortage.may_be_among_others ? less(bytes, shortage.held) : bytes;
}

Holding largest_holder(const Shortage& shortage) {
  const Holding block = shortage.holders.empty() ? Holding{} : shortage.holders.front();
  const bool has_lines = shortage.tensors && !shortage.tensors->lines.empty();
  return has_lines && shortage.tensors->lines.front().bytes > block.bytes ? shortage.tensors->lines.front()
                                                                          : block;
}

bool is_large(const Need& need) {
  const std::uint64_t total = need.shortage.total;
  return total != 0 && (need.bytes >= total / 2 ||
                        need.bytes >= std::max(total / kLargeShare, largest_holder(need.shortage).bytes));
}

std::optional<Reason> other_processes(const Need& need) {
  const Shortage& shortage = need.shortage;
  Reason reason{"others", held_by_others(shortage)};
  reason.because = fmt::format("other processes hold {}", format_bytes(reason.bytes));
  // A container may hide them. A context and its code take memory too, but not this much.
  if (reason.bytes == 0) {
    reason.bytes = less(shortage.total, shortage.free + shortage.held);
    if (reason.bytes <= shortage.held || reason.bytes < shortage.total / kLargeShare) return std::nullopt;
    reason.because =
        fmt::format("{} are held by something that cudatrace cannot see, probably another process",
                    format_bytes(reason.bytes));
  }
  reason.fix = shortage.main_device
                   ? fmt::format(
                         "This process mostly uses GPU {}, so keep {} off GPU {}: name the device there "
                         "(map_location, for torch.load), or hide the others with CUDA_VISIBLE_DEVICES.",
                         *shortage.main_device, need.place, need.failure.device)
                   : "Stop the other processes that nvidia-smi shows on this GPU, or choose another GPU with "
                     "CUDA_VISIBLE_DEVICES.";
  return reason;
}

std::optional<Reason> preallocation(const Need& need) {
  if (!need.shortage.preallocation) return std::nullopt;
  const auto& [by, holding] = *need.shortage.preallocation;
  const bool jax = by == Preallocation::By::jax;
  return Reason{
      "preallocation", holding.bytes,
      fmt::format("{} reserved {}{} when it was first used, at {}", jax ? "JAX" : "TensorFlow",
                  format_bytes(holding.bytes),
                  need.shortage.total != 0 ? ", " + share_of_gpu(holding.bytes, need.shortage) + "," : "",
                  holding.site.place),
      jax ? "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that JAX takes memory only as it needs it."
          : "Set TF_FORCE_GPU_ALLOW_GROWTH=true, so that TensorFlow takes memory only as it needs it."};
}

std::optional<Reason> pile_up(const Need& need) {
  if (!need.shortage.tensors || need.shortage.tensors->piles.empty()) return std::nullopt;
  const std::vector<Pile>& piles = need.shortage.tensors->piles;
  const auto& [holding, of_model, incomplete] = piles.front();
  Reason reason{"pile"};
  for (const Pile& each : piles) reason.bytes += each.holding.bytes;
  if (need.failure.tensor && is_large(need) && need.bytes > reason.bytes) return std::nullopt;
  // Outside a model, a loop may as well be making weights or a cache, one for each layer.
  reason.because = fmt::format("{}{} made {} {} have {}piled up, and hold {}{}", incomplete ? "over " : "",
                               counted(holding.count, "tensor"), of_model ? "by repeated calls at" : "at",
                               holding.site.place, of_model ? "" : "probably ", incomplete ? "probably " : "",
                               format_bytes(holding.bytes));
  const std::string& place = holding.site.place;
  reason.fix = of_model
                   ? fmt::format(
                         "Unless one backward pass needs them all, do not keep what {} returns from one turn "
                         "of the loop to the next: a stored or summed loss or output keeps its whole graph, "
                         "so take .item() or .detach().cpu(), and evaluate under torch.no_grad().",
                         place)
                   : fmt::format(
                         "Unless all are needed at once, do not keep the tensors made at {} from one turn of "
                         "the loop to the next: drop them, or store .item() or .detach().cpu() instead.",
                         place);
  return reason;
}

std::optional<Reason> fragmentation(const Need& need) {
  if (!need.shortage.tensors) return std::nullopt;
  const TensorPool& pool = *need.shortage.tensors;
  return Reason{
      "fragmentation", pool.split,
      fmt::format("{} memory is fragmented, with {} unused in blocks that live tensors keep from "
                  "being released",
                  need.failure.tensor ? "its" : "PyTorch's", format_bytes(pool.split)),
      "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, with which PyTorch can reuse such gaps.",
      Related{"kept by", pool.worst.pinned_by.stack,
              fmt::format("a tensor in a block of {}, of which {} are unused", format_bytes(pool.worst.bytes),
                          format_bytes(pool.worst.unused))}};
}

// PyTorch releases its cache for its own requests only, and never that of a private pool or during a capture.
std::optional<Reason> cache(const Need& need) {
  if (!need.shortage.tensors) return std::nullopt;
  const std::uint64_t bytes = need.shortage.tensors->cached - need.shortage.tensors->split;
  if (need.shortage.by_pytorch) {
    return Reason{
        "private pools", bytes,
        fmt::format("it cannot release {} that no tensor uses, probably because CUDA graphs reserve them",
                    format_bytes(bytes)),
        "Delete the graphs that are no longer replayed, or capture them into one pool with "
        "torch.cuda.graph(..., pool=...)."};
  }
  return Reason{"cache", bytes,
                fmt::format("PyTorch keeps {} cached, which only it can use", format_bytes(bytes)),
                fmt::format("Call torch.cuda.empty_cache() before {}, or leave a margin with "
                            "torch.cuda.set_per_process_memory_fraction().",
                            need.place)};
}

// The largest of those whose fix would have made room.
std::optional<Reason> find_waste(const Need& need) {
  const Shortage& shortage = need.shortage;
  const std::uint64_t room = need.over_limit ? shortage.held : std::max(shortage.total, shortage.held);
  std::uint64_t least =
      std::max(room / kBlamedShare + 1, need.over_limit ? need.bytes : less(need.bytes, shortage.free));
  std::vector reasons = {pile_up(need), fragmentation(need), cache(need)};
  if (!need.over_limit) reasons.insert(reasons.end(), {preallocation(need), other_processes(need)});
  std::optional<Reason> largest;
  for (std::optional<Reason>& each : reasons) {
    if (!each || each->bytes < least) continue;
    least = each->bytes + 1;
    largest = std::move(each);
  }
  return largest;
}

// Passes with nothing between them cannot be told from one, but their results all come from one line.
std::string advice_in_model(const Shortage& shortage, const TensorPool& pool) {
  const Holding line = largest_holder(shortage);
  if (line.count >= kManyTensors && line.bytes > std::max(shortage.held / 2, pool.in_model / 10 * 9)) {
    return fmt::format(
        "If the model is called in a loop, its results from {} have piled up: drop them, or store .item() or "
        ".detach().cpu() instead. If this is one pass, use a smaller batch, checkpointing or "
        "torch.no_grad().",
        line.site.place);
  }
  return "Most of the memory was taken inside the model, so use a smaller batch, shorter inputs or "
         "activation checkpointing. If no gradient is needed, use torch.no_grad(); and keep no outputs of "
         "earlier passes.";
}

// Where all that is held is in use.
std::string advice(const Need& need) {
  const Shortage& shortage = need.shortage;
  const std::string largest = largest_holder(shortage).site.place;
  if (largest.empty())
    return fmt::format("Ask for less at {}, or check with nvidia-smi what else is using the GPU.",
                       need.place);
  if (shortage.tensors && shortage.tensors->in_model > shortage.held / 2)
    return advice_in_model(shortage, *shortage.tensors);
  if (need.failure.by_nvidia_library && !shortage.tensors) {
    return fmt::format(
        "Leave room for {}, which cannot use the memory held at {}: empty that cache or cap its size.",
        file_name(need.failure.caller), largest);
  }
  // With backend:cudaMallocAsync, PyTorch has no segments to expand.
  if (shortage.by_pytorch && !need.failure.tensor && !contains(need.failure.described, "Async")) {
    return "Use a smaller batch or, if PyTorch says that much is reserved but unallocated, set "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  if (largest == need.place)
    return fmt::format("Ask for less at {}: the GPU has no room for all that it makes.", largest);
  return fmt::format("Free or shrink the memory held at {}, or ask for less at {}.", largest, need.place);
}

Reason find_reason(const Need& need) {
  const Shortage& shortage = need.shortage;
  if (need.failure.has(driver::Trait::of_host_memory))
    return {
        .fix = fmt::format("Pin less host memory at {}, or raise the container's memory limit.", need.place)};
  if (shortage.total != 0 && need.bytes > shortage.total)
    return {.fix =
                fmt::format("Check the size computed at {}: it is more than the whole GPU has.", need.place)};
  if (std::optional<Reason> waste = find_waste(need)) return *waste;
  if (need.over_limit) {
    return {.fix =
                fmt::format("Raise the fraction given to torch.cuda.set_per_process_memory_fraction() or as "
                            "per_process_memory_fraction in PYTORCH_CUDA_ALLOC_CONF, or ask for less at {}.",
                            need.place)};
  }
  if (need.failure.tensor && is_large(need)) {
    return {.kind = "large",
            .because = "this one tensor would take " + share_of_gpu(need.bytes, shortage),
            .fix = fmt::format("Check the shapes that give this size at {}, or compute it in pieces.",
                               need.place)};
  }
  return {.fix = advice(need)};
}

std::string describe_totals(const Shortage& shortage) {
  std::string held = "this process holds " + format_bytes(shortage.held);
  if (shortage.total == 0) return held;
  return fmt::format("{} of {} are free, and {}", format_bytes(shortage.free), format_bytes(shortage.total),
                     held);
}

std::vector<Detail> list_memory(const Shortage& shortage, bool with_totals) {
  std::vector<Detail> rows;
  if (with_totals) rows.push_back({"memory", describe_totals(shortage)});
  if (const auto& pool = shortage.tensors) {
    const auto amount = [](std::uint64_t bytes) { return bytes != 0 ? format_bytes(bytes) : "nothing"; };
    rows.push_back({"memory", fmt::format("PyTorch has {} in live tensors and {} in its cache",
                                          amount(pool->allocated), amount(pool->cached))});
  }
  for (const OtherProcess& each :
       std::span(shortage.others).first(std::min(shortage.others.size(), kMostProcesses))) {
    rows.push_back({"processes",
                    fmt::format("process {}{} holds {}", each.pid,
                                each.name.empty() ? "" : " (" + each.name + ")", format_bytes(each.bytes))});
  }
  if (shortage.may_be_among_others && !shortage.others.empty())
    rows.push_back({"processes", "one of these may be this process"});
  return rows;
}

std::vector<Related> list_holders(const Shortage& shortage) {
  std::vector<std::pair<std::uint64_t, Related>> sized;
  const auto add = [&](const std::vector<Holding>& holdings, std::string_view noun) {
    for (const auto& [site, bytes, count, backward] : holdings) {
      const std::string text = fmt::format("{} in {}{}", format_bytes(bytes), counted(count, noun),
                                           backward ? ", from the backward pass of" : "");
      sized.push_back({bytes, {"held at", site.stack, text}});
    }
  };
  add(shortage.holders, "allocation");
  if (shortage.tensors) add(shortage.tensors->lines, "tensor");
  std::ranges::stable_sort(sized, std::greater(), [](const auto& each) { return each.first; });
  std::vector<Related> related;
  related.reserve(sized.size());
  for (auto& each : sized) related.push_back(std::move(each.second));
  return related;
}

}  // namespace

std::optional<Cause> out_of_memory(const Failure& failure) {
  if (!failure.shortage) return std::nullopt;
  const Shortage& shortage = *failure.shortage;
  const Need need{failure, shortage};
  Reason reason = find_reason(need);
  const std::string where =
      failure.has(driver::Trait::of_host_memory) ? "of pinned host memory" : "on " + failure.gpu;
  Cause cause{
      .id = FindingId::out_of_memory,
      .kind = where + reason.kind,
      .summary = fmt::format("{} could not get {} {}{}: {}", failure.tensor ? "PyTorch" : failure.described,
                             need.bytes != 0 ? format_bytes(need.bytes) : "memory", where,
                             need.over_limit ? " within its own memory limit" : "",
                             reason.because.empty() ? describe_totals(shortage) : reason.because),
      .fix = std::move(reason.fix),
      .rows = list_memory(shortage, !reason.because.empty()),
      .related = list_holders(shortage)};
  if (reason.related) cause.related.insert(cause.related.begin(), *reason.related);
  return cause;
}

}  // namespace cudatrace::explain
