// Symbols that are none, and names that a module does not have.
#include <algorithm>
#include <functional>

#include <cuda.h>
#include <driver_types.h>
#include <fmt/format.h>

#include "base/edit_distance.h"
#include "base/text.h"
#include "explain/call_names.h"
#include "explain/rules.h"
#include "explain/slip.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostListed = 5;
constexpr std::size_t kLongestCompared = 128;

void check_symbol(const Rules& all) {
  const Rules rules = all.giving({cudaErrorInvalidSymbol});
  const Value symbol = rules["symbol"];
  if (symbol.where() == nullptr) return;
  const Field& given = *symbol.field;
  const Value held = rules["held"];
  constexpr std::string_view kPassIt = "Pass a __device__ or __constant__ variable itself";
  // A pointer to a string is passed by reference, like any other variable.
  const std::string text = held.known ? held.field->text : given.variable.empty() ? given.text : "";
  if (!text.empty()) {
    rules.blame(fmt::format("the symbol is the string \"{}\", but symbols are not looked up by name", text),
                fmt::format("Pass the variable itself, {}, without quotes", text));
  }
  if (symbol.where()->in_block() || (held.known && held.where()->in_block())) {
    rules.blame(fmt::format("the symbol is a pointer to {}, not a __device__ or __constant__ variable",
                            describe(*(symbol.where()->in_block() ? symbol : held).where())),
                "Use cudaMemcpy for memory that you have the address of");
  }
  if (!given.variable.empty()) {
    rules.blame(
        fmt::format("the symbol {} is not a __device__ or __constant__ variable that this cudart knows",
                    given.variable),
        std::string(kPassIt) +
            ", from the file that defines it; a copy on the host, or a member, will not do");
  }
  if (held.known) {
    const std::string& name = held.field->variable;
    rules.inferring().blame(fmt::format("the symbol is a pointer to {}, not the variable itself",
                                        name.empty() ? "a variable" : name),
                            name.empty() ? std::string(kPassIt) + ", without &"
                                         : fmt::format("Pass {} itself, without & or a pointer to it", name));
  }
  rules.blame(
      fmt::format("the symbol is the address {}, not a __device__ or __constant__ variable", symbol.text()),
      std::string(kPassIt) + "; for an address from cudaGetSymbolAddress, use cudaMemcpy");
}

void check_symbol_size(const Rules& rules) {
  const Value symbol = rules["symbol"];
  const Value end = rules["offset"] + rules["count"];
  if (symbol.field == nullptr || !end.known) return;
  constexpr std::string_view kFix = "Check the size and the offset, which count bytes";
  if (const Field& given = *symbol.field; !given.variable.empty())
    rules.at_most(end, {given.variable_bytes, "the size of " + given.variable}, kFix);
  const Value other = rules["src.start"].otherwise(rules["dst.start"]);
  rules.reaches(other, rules["count"], kFix);
  // A stripped file does not tell the size, but the rest is in order.
  if (symbol.field->variable.empty() && rules.failure().call.driver_call.empty())
    rules.inferring().require(false, end, "the symbol is smaller than that", kFix);
}

// What differs only in case, spaces and underscores is the same name misspelt.
std::string plain(std::string_view name) {
  std::string letters = lower_case(name.substr(0, kLongestCompared));
  std::erase_if(letters, [](char each) { return each == '_' || each == ' '; });
  return letters;
}

struct Name {
  std::size_t distance = 0;
  std::string mangled;
  std::string demangled;

  std::string text() const {
    return mangled == demangled ? mangled : fmt::format("{}, which is {}", mangled, demangled);
  }
};

// Nearest first. Template arguments only tell apart the instances of one name.
std::vector<Name> by_likeness(const Request& request, const std::string& asked,
                              const std::string& demangled) {
  const auto distance = [](std::string_view from, std::string_view to) {
    return edit_distance(plain(from), plain(to));
  };
  std::vector<Name> names;
  for (const auto& [mangled, readable] : request.names) {
    const bool same_instance = distance(stack::short_name(demangled), stack::short_name(readable)) == 0;
    const std::size_t bare =
        std::min(distance(bare_name(demangled), bare_name(readable)), distance(asked, mangled));
    names.push_back({2 * bare + (same_instance ? 0 : 1), mangled, readable});
  }
  std::ranges::stable_sort(names, {}, &Name::distance);
  return names;
}

std::string advice_for(const Name& nearest, const std::string& asked) {
  if (nearest.mangled == nearest.demangled || asked.starts_with("_Z") ||
      bare_name(asked) != bare_name(nearest.demangled))
    return fmt::format("Look up {} if that is the one you mean", nearest.mangled);
  if (contains(stack::short_name(nearest.demangled), "<")) {
    return fmt::format(
        "Look up the mangled name {}, which nvrtcGetLoweredName gives; a template cannot be extern \"C\"",
        nearest.mangled);
  }
  return fmt::format("Declare it extern \"C\", or look up its mangled name {}", nearest.mangled);
}

void check_lookup(const Rules& all) {
  const Rules rules = all.giving({CUDA_ERROR_NOT_FOUND});
  const Value name = rules["name"];
  if (name.field == nullptr || name.field->text.empty() || rules.request().names.empty()) return;
  const std::string& asked = name.field->text;
  const bool of_kernel = rules.is("ModuleGetFunction LibraryGetKernel");
  const std::string_view kind = of_kernel ? "kernel" : "variable";
  const std::vector<Name> names = by_likeness(rules.request(), asked, rules["demangled"].field->text);
  const std::string missing = fmt::format("the module has no {} named {}", kind, asked);
  const bool near = names.front().distance / 2 <= plain(bare_name(rules["demangled"].field->text)).size() / 3;
  Cause* cause =
      near ? rules.blame(fmt::format("{}; the nearest is {}", missing, names.front().text()),
                         advice_for(names.front(), asked))
           : rules.blame(
                 fmt::format("{}, and none like it among its {}", missing, counted(names.size(), kind)),
                 of_kernel
                     ? "Check that this is the right module, and that the kernel is __global__ and, if a "
                       "template, instantiated"
                     : "Check that this is the right module, and that the variable is __device__ or "
                       "__constant__");
  for (std::size_t i = near ? 1 : 0; cause != nullptr && i < std::min(names.size(), kMostListed); ++i)
    cause->rows.push_back({"it has", names[i].text()});
}

// Whether the name that was asked for is `alike` any that the module has.
bool has_name(const Failure& failure, auto alike) {
  if (failure.requests.empty()) return false;
  const Request& request = failure.requests.front();
  const auto asked = request.fields.find("name");
  return asked != request.fields.end() && std::ranges::any_of(request.names, [&](const auto& each) {
           return alike(bare_name(asked->second.text), bare_name(each.second));
         });
}

}  // namespace

// Programs ask for optional variants too, which differ by a number or a word.
bool is_slip(std::string_view asked, std::string_view real) {
  const auto digits = [](std::string_view name) {
    std::string found(name);
    std::erase_if(found, [](char each) { return each < '0' || each > '9'; });
    return found;
  };
  const std::string letters = plain(asked);
  return digits(asked) == digits(real) && edit_distance(letters, plain(real)) <= (letters.size() > 4 ? 1 : 0);
}

bool may_be_overlooked(const Failure& failure) {
  if (failure.code != CUDA_ERROR_NOT_READY) return has_name(failure, is_slip);
  return !failure.requests.empty() && is_one_of(failure.requests.front().call, "EventElapsedTime");
}

bool may_be_probe(const Failure& failure) {
  return has_name(failure, is_slip) && !has_name(failure, std::equal_to());
}

void check_names(const Rules& rules) {
  check_symbol(rules);
  check_symbol_size(rules);
  check_lookup(rules);
  // The path is among the call's arguments, where a report knows how to mask it.
  if (const Value path = rules["path"]; path.known) {
    rules.giving({CUDA_ERROR_FILE_NOT_FOUND})
        .blame(fmt::format("{} names no file that can be read", path.name),
               "Check the path; a relative one counts from the working directory");
  }
}

}  // namespace cudatrace::explain
