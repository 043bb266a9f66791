#include "explain/spoiled_canary.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/arguments.h"
#include "explain/bounds.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// The likeliest first.
enum class Likelihood { copies_past_end, own_kernel, library_kernel, only_reads, cleared };

struct Ranked {
  const Work* work;
  Likelihood likelihood;
};

Likelihood likelihood_of(const SpoiledCanary::Suspect& suspect, const Block& block) {
  const Work& work = suspect.work;
  const Pointer* pointer = pointer_into(work, block, true);
  if (pointer == nullptr && pointer_into(work, block, false) != nullptr)
    return work.kind == WorkKind::copy ? Likelihood::cleared : Likelihood::only_reads;
  if (work.kind != WorkKind::copy)
    return suspect.well_tried ? Likelihood::library_kernel : Likelihood::own_kernel;
  if (work.copy.bytes == 0) return Likelihood::library_kernel;  // it has rows, and its extent is unknown
  return work.copy.destination + work.copy.bytes > block.end() ? Likelihood::copies_past_end
                                                               : Likelihood::cleared;
}

bool is_same_launch(const Work& one, const Work& other) {
  return one.code.name == other.code.name && one.site().stack == other.site().stack;
}

// Launches of one kernel from one line are one suspect.
std::vector<Ranked> rank(const SpoiledCanary& canary) {
  std::vector<Ranked> ranked;
  for (const SpoiledCanary::Suspect& suspect : canary.suspects) {
    const Work& work = suspect.work;
    const Likelihood likelihood = likelihood_of(suspect, canary.block);
    if (likelihood != Likelihood::cleared && std::ranges::none_of(ranked, [&](const Ranked& each) {
          return each.likelihood == likelihood && is_same_launch(*each.work, work);
        }))
      ranked.push_back({&work, likelihood});
  }
  std::ranges::stable_sort(ranked, {}, &Ranked::likelihood);
  return ranked;
}

// Null unless one is likelier than all the others.
const Work* likeliest(const std::vector<Ranked>& ranked) {
  if (ranked.empty() || ranked.front().likelihood > Likelihood::library_kernel) return nullptr;
  return ranked.size() == 1 || ranked[0].likelihood != ranked[1].likelihood ? ranked.front().work : nullptr;
}

std::string describe_damage(const SpoiledCanary& canary, const Work& work, const Pointer* pointer) {
  const std::string block = name_block(canary.block, work, pointer);
  const std::string bytes = counted(canary.bytes, "byte");
  return canary.offset == 0 ? fmt::format("wrote {} past the end of {}", bytes, block)
                            : fmt::format("wrote {}, starting {} past the end of {}", bytes,
                                          counted(canary.offset, "byte"), block);
}

void blame_likeliest(Finding& finding, const SpoiledCanary& canary, const Work& work) {
  const Block& block = canary.block;
  const Pointer* pointer = pointer_into(work, block, true);
  finding.summary = fmt::format("{} probably {}", name_of(work), describe_damage(canary, work, pointer));
  finding.fix = pointer != nullptr
                    ? advise_on_overrun(work, *pointer, block.end() + canary.offset + canary.bytes - 1).fix
                    : fmt::format("Keep the work at {} within the {} made at {}.", work.site().place,
                                  counted(block.bytes, "byte"), block.made.place);
  set_culprit(finding, work);
  for (const SpoiledCanary::Suspect& each : canary.suspects) {
    if (&each.work != &work || each.replayed == StackId::none) continue;
    finding.stack_label = "captured at";
    finding.related.push_back({"replayed at", each.replayed});
  }
  for (Detail& row : list_arguments(work)) {
    row.folded = true;
    finding.details.push_back(std::move(row));
  }
}

void blame_nobody(Finding& finding, const SpoiledCanary& canary, bool has_suspects) {
  const Block& block = canary.block;
  const std::string bounds = fmt::format("the {} made at {}", counted(block.bytes, "byte"), block.made.place);
  finding.summary = "GPU work " + describe_damage(canary, {}, nullptr);
  finding.fix =
      has_suspects
          ? fmt::format("Check that each of the suspects keeps within {}.", bounds)
          : fmt::format("Look for a kernel that reads this address from memory, and keep it within {}.",
                        bounds);
}

std::string reason_for(const SpoiledCanary& canary, std::size_t suspects) {
  if (suspects == 0 && canary.earlier_suspects != 0)
    return "the kernels that were given this memory last are cleared, and the earlier ones were not kept";
  if (suspects == 0) return "no kernel was given this memory since the bytes behind it were whole";
  if (suspects == 1 && canary.earlier_suspects == 0)
    return "no other kernel was given this memory since the bytes behind it were whole, but a stored pointer "
           "could lead there too";
  return "these were given this memory since the bytes behind it were whole; the likeliest is first";
}

}  // namespace

std::string repeat_key_of(const SpoiledCanary& canary) {
  const Work* work = likeliest(rank(canary));
  return work != nullptr ? fmt::format("{} {}", static_cast<unsigned>(work->site().stack), work->code.name)
                         : fmt::format("{}", static_cast<unsigned>(canary.block.made.stack));
}

Finding explain(const SpoiledCanary& canary) {
  const std::vector<Ranked> ranked = rank(canary);
  Finding finding{
      .id = FindingId::overrun,
      .certainty = Certainty::suspects,
      .certainty_reason = reason_for(canary, ranked.size()),
      .access = Access{fmt::format("{:#x}", canary.block.end() + canary.offset), AccessKind::write},
      .repeat_key = repeat_key_of(canary)};
  const Work* first = likeliest(ranked);
  first != nullptr ? blame_likeliest(finding, canary, *first)
                   : blame_nobody(finding, canary, !ranked.empty());
  finding.details.push_back({"evidence", "the guard found those bytes changed " + canary.noticed});
  finding.related.push_back({"allocated", canary.block.made.stack});

  std::vector<const Work*> works;
  works.reserve(ranked.size());
  for (const Ranked& each : ranked) works.push_back(each.work);
  if (first == nullptr || works.size() > 1) set_suspects(finding, works);
  if (canary.earlier_suspects != 0)
    finding.details.push_back({"not listed", counted(canary.earlier_suspects, "earlier suspect")});
  return finding;
}

}  // namespace cudatrace::explain
