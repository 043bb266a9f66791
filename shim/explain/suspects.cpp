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
constexpr std::uint64_t kMostSearchedBytes = 128 << 20;

bool is_kernel(const Candidate& candidate) {
  return candidate.work.kind == WorkKind::kernel && !candidate.work.code.name.empty();
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

// "ns::k", from "void ns::k<float>(int*)". Empty for a function that returns a value, which is no kernel.
std::string qualified_name(std::string signature) {
  for (const std::string_view unnamed : {"(anonymous namespace)::", "<unnamed>::"}) {
    for (std::size_t at = 0; (at = signature.find(unnamed)) != std::string::npos;)
      signature.erase(at, unnamed.size());
  }
  if (signature.starts_with("void ")) signature.erase(0, sizeof "void");
  signature.erase(std::min(signature.find_first_of("<("), signature.size()));
  return contains(signature, " ") ? "" : signature;
}

// An assertion names its function as "k", "void ns::k(int *)" or "void k(T *) [with T = float; int N = 4]".
// No kernel calls another, so a kernel with that name and those parameters is the one that holds it.
bool is_named(const Assertion& assertion, const Candidate& candidate) {
  const std::string signature = assertion.function.substr(0, assertion.function.find(" [with "));
  const std::string& name = candidate.work.code.name;
  if (!is_kernel(candidate)) return false;
  if (!signature.ends_with(')')) return signature == bare_name(name);
  // The two spell types differently, and only one resolves aliases.
  const auto alike = [](const std::string& written, const std::string& resolved) {
    return !contains(written, "&") && (!contains(written, "*") || is_pointer_type(resolved));
  };
  return qualified_name(signature) == qualified_name(name) &&
         (!name.ends_with(')') ||
          std::ranges::equal(parameter_types(signature), parameter_types(name), alike));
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
    if (std::erase_if(result.ranked, fails) != 0) result.proof = proof;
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
void narrow_by_page(Suspects& suspects) {
  const auto is_cleared = [](const Suspicion& each) {
    return each.candidate->standing == Standing::past_fence && !each.cause;
  };
  if (!std::ranges::all_of(suspects.ranked, is_cleared)) std::erase_if(suspects.ranked, is_cleared);
}

auto rank_of(const Fault& fault, const Suspicion& suspicion) {
  const Candidate& candidate = *suspicion.candidate;
  const std::optional<Touched> touched = touched_by(fault.readings);
  const bool near = touched && nearest_argument(candidate.work, *touched).gap < kNear;
  // With nothing else to go by, a kernel that has finished often is the less likely to have failed.
  return std::tuple(!suspicion.cause, candidate.instruction.holds != Holds::yes, !near, candidate.standing,
                    candidate.runs);
}

void sort_by_rank(Suspects& suspects, const Fault& fault) {
  std::ranges::stable_sort(suspects.ranked, {}, [&](const Suspicion& each) { return rank_of(fault, each); });
}

// A graph without markers has hundreds of suspects, and the program waits while their buffers are searched.
// So the likeliest get that search, and the rest are judged by their arguments alone.
void find_causes(Suspects& suspects, const Fault& fault) {
  std::optional<Fault> without_buffers;
  std::uint64_t searched = 0;
  for (Suspicion& each : suspects.ranked) {
    if (searched >= kMostSearchedBytes && !without_buffers) without_buffers.emplace(fault).buffers.clear();
    each.cause = cause_of(without_buffers ? *without_buffers : fault, *each.candidate);
    for (const Pointer& pointer : each.candidate->work.pointers)
      searched += contents_at(fault, pointer.where).size();
  }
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
  }
  Suspects suspects = std::move(narrowing.result);
  sort_by_rank(suspects, fault);
  find_causes(suspects, fault);
  if (readings.assertions.empty() && readings.warps.empty() && !readings.pages.empty())
    narrow_by_page(suspects);
  sort_by_rank(suspects, fault);
  for (const Suspicion& each : suspects.ranked) {
    if (suspects.doubt.empty()) suspects.doubt = each.candidate->doubt;
  }
  return suspects;
}

}  // namespace cudatrace::explain
