// The words in which the files rules_*.cpp state what CUDA's calls demand of their arguments.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

// A thread can address 512 KiB of local memory, of which the driver keeps a little.
constexpr std::uint64_t kMostLocalBytes = 511 << 10;

// A number with the name that a sentence gives it. What is computed from an unknown one is unknown, and no
// rule is broken by that.
struct Value {
  Value() = default;
  Value(std::uint64_t constant, std::string meaning = {})  // NOLINT: limits are written as plain numbers
      : name(std::move(meaning)), number(constant), known(true) {}

  bool is(std::uint64_t other) const { return known && number == other; }
  bool is_set() const { return known && number != 0; }
  bool has_bits(std::uint64_t bits) const { return known && (number & bits) == bits; }
  Value otherwise(const Value& usual) const { return known ? *this : usual; }
  Value called(std::string other) const;
  // Where it leads, if it is an address.
  const Placement* where() const { return field != nullptr && field->where ? &*field->where : nullptr; }
  bool lies(Placement::Kind kind) const { return where() != nullptr && where()->kind == kind; }
  bool lies_in(Memory memory) const {
    return lies(Placement::Kind::inside) && where()->block.memory == memory;
  }
  // "1,024", "-1" or "0x7f00".
  std::string text() const;

  std::string name;
  std::uint64_t number = 0;
  bool known = false;
  const Field* field = nullptr;
};

// These stop at the largest number, and leave a 0 or a 1 that changes nothing out of the name.
Value operator+(const Value& left, const Value& right);
Value operator*(const Value& left, const Value& right);

// Checks one request, and keeps the first rule that it breaks. A rule counts only if the call failed with one
// of the rule's errors: "invalid value", unless giving() says otherwise. A fix is a sentence without its
// stop.
class Rules {
 public:
  Rules(const Failure& failure, const Request& request, std::optional<Cause>& broken);
  Rules giving(std::initializer_list<int> codes) const;
  // Its findings say "probably".
  Rules inferring() const;

  const Failure& failure() const { return *failure_; }
  const Request& request() const { return *request_; }
  bool is(std::string_view calls) const;
  Value operator[](const std::string& key) const;

  // "NAME is VALUE, but RULE".
  void require(bool holds, const Value& value, std::string_view rule, std::string_view fix) const;
  void at_most(const Value& value, const Value& limit, std::string_view fix) const;
  void at_least(const Value& value, const Value& limit, std::string_view fix) const;
  void between(const Value& value, const Value& least, const Value& most, std::string_view fix) const;
  void multiple_of(const Value& value, const Value& step, std::string_view fix) const;
  void not_zero(const Value& value, std::string_view fix) const;
  void zero(const Value& value) const;
  void only_bits(const Value& flags, std::uint64_t allowed, std::string_view fix) const;

  // "NAME ADDRESS is PLACE, CONSEQUENCE", with the stacks of its allocation.
  void misplaced(const Value& address, std::string_view consequence, std::string_view fix) const;
  // The address must be neither null nor freed, and its allocation must have room for `bytes` from there on.
  void reaches(const Value& address, const Value& bytes, std::string_view fix) const;
  // `what` completes "the call failed because …". Null if that is not the cause, or else for rows to be
  // added.
  Cause* blame(std::string_view what, std::string_view fix) const;

 private:
  const Failure* failure_;
  const Request* request_;
  std::optional<Cause>* broken_;
  bool code_fits_;
  Degree degree_ = Degree::seen;
};

// Whether it is an answer that some programs retry after and others overlook: a time that is not ready, or a
// name that the module has only in mangled form or spelt otherwise.
bool may_be_overlooked(const Failure& failure);
// Whether it is the last of these, which may as well be the name of an optional kernel.
bool may_be_probe(const Failure& failure);

// Each is one file.
void check_parameters(const Rules& rules);
void check_copies(const Rules& rules);
void check_textures(const Rules& rules);
void check_tensor_maps(const Rules& rules);
void check_memory(const Rules& rules);
void check_names(const Rules& rules);
void check_settings(const Rules& rules);

// An ordinal among the fields, with the error of the call.
void check_ordinal(const Rules& rules, const Value& ordinal);

}  // namespace cudatrace::explain
