#include "explain/suspects.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "explain/arguments.h"
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using Standing = Candidate::Standing;

// Small allocations share a mapping of this size, so an overrun faults only at its end.
constexpr std::uint64_t kNear = 2 << 20;

bool is_kernel(const Candidate& candidate) {
  return candidate.work.kind == WorkKind::kernel && !candidate.work.code.name.empty();
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

// An assertion names its function as "k", "void ns::k(int *)" or "void k(T *) [with T = float; int N = 4]".
// No kernel calls another, so a kernel of that name is the one that holds it.
bool is_named(const Assertion& assertion, const Candidate& candidate) {
  const std::string signature = assertion.function.substr(0, assertion.function.find(" [with "));
  const std::string& name = candidate.work.code.name;
  return is_kernel(candidate) && bare_name(signature) == bare_name(name) &&
         (!signature.ends_with(')') || !name.ends_with(')') ||
          parameter_types(signature).size() == parameter_types(name).size());
}

bool is_instance(const Assertion& assertion, const Candidate& candidate) {
  constexpr std::string_view kWith = " [with ";
  const std::size_t with = assertion.function.find(kWith);
  if (with == std::string::npos) return false;
  std::vector<std::string> values = split(assertion.function.substr(with + kWith.size()), ";]");
  for (std::string& value : values) value.erase(0, value.find('=') + 1);
  const std::string& name = candidate.work.code.name;
  return contains(without_spaces(name), without_spaces(bare_name(name) + "<" + join(values, ",") + ">("));
}

bool could_assert(const Assertion& assertion, const Candidate& candidate) {
  // Where its code does not tell, it may have launched the kernel that failed, with a grid of its own.
  const std::optional<bool>& can_assert = candidate.work.code.facts.can_assert;
  if (!can_assert) return true;
  const LaunchShape& shape = candidate.work.shape;
  for (std::size_t axis = 0; axis < shape.grid.size() && volume(shape.grid) != 0; ++axis) {
    if (assertion.block.at(axis) >= shape.grid.at(axis) || assertion.thread.at(axis) >= shape.block.at(axis))
      return false;
  }
  return *can_assert;
}

class Narrowing {
 public:
  explicit Narrowing(const Fault& fault) {
    for (const Candidate& each : fault.candidates) result.ranked.push_back({&each});
  }

  // Keeps those that pass. Returns false, and keeps all, if none does.
  template <typename Test>
  bool keep(std::string_view proof, Test test) {
    const auto fails = [&](const Suspicion& each) { return !test(*each.candidate); };
    if (std::ranges::all_of(result.ranked, fails)) return false;
    if (std::erase_if(result.ranked, fails) != 0 && !proof.empty()) result.proof = proof;
    return true;
  }

  template <typename Test>
  bool any(Test test) const {
    return std::ranges::any_of(result.ranked, [&](const Suspicion& each) { return test(*each.candidate); });
  }

  Suspects result;
};

void narrow_by_instruction(Narrowing& narrowing) {
  const bool possible =
      narrowing.keep("the faulting instruction is in no other suspect's code", [](const Candidate& each) {
        return each.work.kind != WorkKind::copy && each.instruction.holds != Holds::no;
      });
  if (!possible)
    narrowing.result.doubt = "the faulting instruction is not in the code of the work that was running";
}

void narrow_by_assertion(Narrowing& narrowing, const Assertion& assertion) {
  narrowing.keep("no other suspect can have failed that assertion",
                 [&](const Candidate& each) { return could_assert(assertion, each); });
  for (const auto test : {is_named, is_instance}) {
    if (!narrowing.any([&](const Candidate& each) { return test(assertion, each); })) return;
    narrowing.keep("the assertion names this kernel",
                   [&](const Candidate& each) { return !is_kernel(each) || test(assertion, each); });
  }
}

// A store that the memory system refuses never completes, so no fence behind it does. Only an error of
// the multiprocessor's own lets a kernel end. One whose arguments explain the page stays all the same.
void narrow_by_page(Narrowing& narrowing, const Fault& fault) {
  narrowing.keep("", [&](const Candidate& each) {
    return each.standing != Standing::past_fence || bad_index(fault, each);
  });
}

auto rank_of(const Fault& fault, const Suspicion& suspicion) {
  const Candidate& candidate = *suspicion.candidate;
  const std::optional<Touched> touched = touched_by(fault.readings);
  const bool near = touched && nearest_argument(candidate.work, *touched).gap < kNear;
  // With nothing else to go by, a kernel that has finished often is the less likely to have failed.
  return std::tuple(!suspicion.cause, candidate.instruction.holds != Holds::yes, !near, candidate.standing,
                    candidate.runs);
}

}  // namespace

Suspects find_suspects(const Fault& fault) {
  const Readings& readings = fault.readings;
  Narrowing narrowing(fault);
  if (fault.candidates.empty()) return {};
  if (!readings.assertions.empty()) {
    narrow_by_assertion(narrowing, readings.assertions.front());
  } else if (!readings.warps.empty()) {
    narrow_by_instruction(narrowing);
  } else if (!readings.pages.empty()) {
    narrow_by_page(narrowing, fault);
  }
  Suspects suspects = std::move(narrowing.result);
  for (Suspicion& each : suspects.ranked) {
    each.cause = cause_of(fault, *each.candidate);
    if (suspects.doubt.empty()) suspects.doubt = each.candidate->doubt;
  }
  std::ranges::stable_sort(suspects.ranked, {}, [&](const Suspicion& each) { return rank_of(fault, each); });
  return suspects;
}

}  // namespace cudatrace::explain
