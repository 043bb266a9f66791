#include "explain/rules.h"

#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/call_names.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

// "32 (the GPU's texturePitchAlignment)".
std::string describe(const Value& limit) {
  return limit.name.empty() ? limit.text() : fmt::format("{} ({})", limit.text(), limit.name);
}

std::string name_or_text(const Value& value) { return value.name.empty() ? value.text() : value.name; }

}  // namespace

Value Value::called(std::string other) const {
  Value renamed = *this;
  renamed.name = std::move(other);
  return renamed;
}

std::string Value::text() const {
  if (where() == nullptr) return format_integer(static_cast<std::int64_t>(number));
  return number == 0 ? "null" : fmt::format("{:#x}", number);
}

Value operator+(const Value& left, const Value& right) {
  if (!left.known || !right.known) return {};
  if (left.number == 0 || right.number == 0) return left.number == 0 ? right : left;
  std::uint64_t sum = 0;
  if (__builtin_add_overflow(left.number, right.number, &sum)) sum = UINT64_MAX;
  return {sum, fmt::format("{} + {}", name_or_text(left), name_or_text(right))};
}

Value operator*(const Value& left, const Value& right) {
  if (!left.known || !right.known) return {};
  if (left.number == 1 || right.number == 1) return right.number == 1 ? left : right;
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(left.number, right.number, &product)) product = UINT64_MAX;
  return {product, fmt::format("{} times {}", name_or_text(left), name_or_text(right))};
}

Rules::Rules(const Failure& failure, const Request& request, std::optional<Cause>& broken)
    : failure_(&failure),
      request_(&request),
      broken_(&broken),
      code_fits_(failure.code == CUDA_ERROR_INVALID_VALUE) {}

Rules Rules::giving(std::initializer_list<int> codes) const {
  Rules other = *this;
  other.code_fits_ = std::ranges::count(codes, failure_->code) != 0;
  return other;
}

Rules Rules::inferring() const {
  Rules other = *this;
  other.degree_ = Degree::inferred;
  return other;
}

bool Rules::is(std::string_view calls) const { return is_one_of(request_->call, calls); }

Value Rules::operator[](const std::string& key) const {
  const auto found = request_->fields.find(key);
  if (found == request_->fields.end()) return {};
  Value value(found->second.value, found->second.name);
  value.field = &found->second;
  return value;
}

Cause* Rules::blame(std::string_view what, std::string_view fix) const {
  if (!code_fits_ || *broken_) return nullptr;
  return &broken_->emplace(
      Cause{.id = FindingId::api_error,
            .kind = without_numbers(what),
            .degree = degree_,
            .summary = fmt::format("{} failed{} because {} (error {})", failure_->described,
                                   degree_ == Degree::seen ? "" : ", probably", what, failure_->call.code),
            .fix = fmt::format("{} ({}).", fix, failure_->site.place)});
}

void Rules::require(bool holds, const Value& value, std::string_view rule, std::string_view fix) const {
  if (value.known && !holds) blame(fmt::format("{} is {}, but {}", value.name, value.text(), rule), fix);
}

void Rules::at_most(const Value& value, const Value& limit, std::string_view fix) const {
  if (limit.known) require(value.number <= limit.number, value, "it may be at most " + describe(limit), fix);
}

void Rules::at_least(const Value& value, const Value& limit, std::string_view fix) const {
  if (limit.known)
    require(value.number >= limit.number, value, "it must be at least " + describe(limit), fix);
}

void Rules::between(const Value& value, const Value& least, const Value& most, std::string_view fix) const {
  const auto number = [](const Value& of) { return static_cast<std::int64_t>(of.number); };
  if (!least.known || !most.known) return;
  require(number(value) >= number(least) && number(value) <= number(most), value,
          fmt::format("it must be from {} to {}", describe(least), describe(most)), fix);
}

void Rules::multiple_of(const Value& value, const Value& step, std::string_view fix) const {
  if (!step.is_set()) return;
  require(
      value.number % step.number == 0, value,
      (value.where() != nullptr ? "it must be aligned to " : "it must be a multiple of ") + describe(step),
      fix);
}

void Rules::not_zero(const Value& value, std::string_view fix) const {
  if (value.is(0)) blame(value.name + " is 0, which this call does not accept", fix);
}

void Rules::zero(const Value& value) const {
  require(value.number == 0, value, "it must be 0", fmt::format("Set {} to 0", value.name));
}

void Rules::only_bits(const Value& flags, std::uint64_t allowed, std::string_view fix) const {
  if (allowed == 0) return zero(flags);
  const auto bits = static_cast<std::uint32_t>(flags.number);
  if ((bits & ~allowed) != 0)
    blame(fmt::format("{} is {:#x}, but this call knows only the bits {:#x}", flags.name, bits, allowed),
          fix);
}

void Rules::misplaced(const Value& address, std::string_view consequence, std::string_view fix) const {
  const Placement& where = *address.where();
  const std::string& variable = address.field->variable;
  const std::string place = where.kind == host && !variable.empty()
                                ? fmt::format("in the variable {}, in ordinary host memory", variable)
                                : explain::describe(where);
  Cause* cause =
      blame(fmt::format("{} {}is {}{}{}", address.name, where.kind == null ? "" : address.text() + " ", place,
                        consequence.empty() ? "" : ", ", consequence),
            fix);
  if (cause == nullptr) return;
  if (failure_->has(driver::Trait::copies) || failure_->has(driver::Trait::fills) ||
      failure_->has(driver::Trait::frees)) {
    cause->id = FindingId::bad_pointer;
  }
  if (where.kind == freed) cause->related.push_back({"freed at", where.block.freed.stack});
  if (where.block.made) cause->related.push_back({"allocated", where.block.made.stack});
}

void Rules::reaches(const Value& address, const Value& bytes, std::string_view fix) const {
  if (address.lies(null))
    misplaced(address, "", "Check that the allocation succeeded, and that it is passed here");
  if (address.lies(freed)) misplaced(address, "", "Keep the memory until after the call");
  if (address.lies(past_end)) misplaced(address, "", "Check the offset");
  // Mappings that follow each other are one buffer.
  if (!address.lies(inside) || !bytes.known || address.lies_in(Memory::mapped)) return;
  const std::uint64_t room = address.where()->block.end() - address.number;
  if (bytes.number <= room) return;
  misplaced(address,
            fmt::format("so the {} of {} run {} past its end", counted(bytes.number, "byte"), bytes.name,
                        counted(bytes.number - room, "byte")),
            fix);
}

void check_ordinal(const Rules& rules, const Value& ordinal) {
  const std::optional<std::size_t>& count = rules.failure().device_count;
  if (!count || !ordinal.known || ordinal.number < *count) return;
  Cause* cause = rules.giving({CUDA_ERROR_INVALID_DEVICE, CUDA_ERROR_INVALID_VALUE})
                     .blame(fmt::format("{} is {}, but this process sees only {}, numbered from 0",
                                        ordinal.name, ordinal.text(), counted(*count, "GPU")),
                            "Pass the ordinal of a visible GPU, such as the one that cudaGetDevice gives");
  if (cause != nullptr) cause->id = FindingId::bad_device;
}

}  // namespace cudatrace::explain
