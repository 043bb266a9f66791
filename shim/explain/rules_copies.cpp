// Copies and memsets. evidence/request_copies.cpp explains the keys.
#include <cuda.h>
#include <driver_types.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

constexpr std::array kKinds = {"cudaMemcpyHostToHost", "cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost",
                               "cudaMemcpyDeviceToDevice", "cudaMemcpyDefault"};

// One end of a copy.
struct End {
  const Rules& rules;
  std::string key;

  Value operator[](std::string_view member) const { return rules[fmt::format("{}.{}", key, member)]; }
  Value offset(std::string_view axis) const { return (*this)[axis].otherwise(0); }
  bool is_source() const { return key == "src"; }

  // As the call states it, whatever the address is.
  bool said_to_be_on_device() const {
    const Value kind = rules["kind"];
    return (*this)["type"].is(CU_MEMORYTYPE_DEVICE) || rules.is("Memset*") ||
           kind.is(cudaMemcpyDeviceToDevice) ||
           kind.is(is_source() ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);
  }
};

Value row_bytes(const Rules& rules) {
  const Value unit = rules["unit"].otherwise(1);
  return unit.is(0) ? Value() : rules["width"] * unit.called(counted(unit.number, "byte"));
}

void check_kind(const Rules& rules) {
  const Rules direction = rules.giving({cudaErrorInvalidMemcpyDirection});
  const Value kind = rules["kind"];
  constexpr std::string_view kFix = "Pass cudaMemcpyDefault, which finds the direction from the pointers";
  direction.require(kind.number < kKinds.size(), kind, "that is no cudaMemcpyKind", kFix);
  if (!kind.known || kind.is(cudaMemcpyDefault) || kind.number >= kKinds.size()) return;
  for (const End& end : {End{rules, "src"}, End{rules, "dst"}}) {
    const bool symbol = rules.is(end.is_source() ? "MemcpyFromSymbol" : "MemcpyToSymbol");
    if (end.said_to_be_on_device() || !(symbol || end["array"].known)) continue;
    direction.blame(fmt::format("kind is {}, but the {} is {} on the device", kKinds.at(kind.number),
                                end.is_source() ? "source" : "destination", symbol ? "a symbol" : "an array"),
                    kFix);
  }
}

void check_members(const End& end) {
  const Rules& rules = end.rules;
  rules.between(end["type"], CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_UNIFIED, "Set it to one of CU_MEMORYTYPE_*");
  rules.between(end["operand"], CU_MEMCPY_OPERAND_TYPE_POINTER, CU_MEMCPY_OPERAND_TYPE_ARRAY,
                "Say whether the operand is a pointer or an array");
  if (end["array"].is_set() && end["pointer"].is_set()) {
    rules.blame(
        fmt::format("{} and {} are both set, but only one may be", end["array"].name, end["pointer"].name),
        "Clear the struct with = {} before you fill it in");
  }
  if (end["pointer"].is(0) && !end["array"].known)
    rules.misplaced(end["pointer"], "", "Check that the allocation succeeded, and that it is passed here");
  check_ordinal(rules, end["device"]);
}

void check_array(const End& end) {
  const Rules& rules = end.rules;
  if (rules["unit"].known) {
    rules.at_most(end.offset("x") + rules["width"], end["array.width"],
                  "Give the width in elements, not bytes, since an array takes part");
  } else {
    rules.at_most(end.offset("x") + rules["width"],
                  (end["array.width"] * end["array.element"]).called("the array's width in bytes"),
                  "Give the width and its offset in bytes, and keep them within the array");
  }
  rules.at_most(end.offset("y") + rules["height"], end["array.height"], "Keep the rows within the array");
  rules.at_most(end.offset("z") + rules["depth"], end["array.depth"], "Keep the slices within the array");
}

void check_pitch(const End& end) {
  const Rules& rules = end.rules;
  const Rules pitches = rules.giving({cudaErrorInvalidPitchValue, cudaErrorInvalidValue});
  const bool has_slices = rules["depth"].number > 1 || end["z"].is_set();
  // The pitch of a single row matters to some calls only, which say so with their error.
  if (rules["height"].number > 1 || has_slices || rules.failure().code == cudaErrorInvalidPitchValue) {
    pitches.at_least(end["pitch"], end.offset("x") + row_bytes(rules),
                     "Give the pitch in bytes from one row to the next, as cudaMallocPitch returns it");
    pitches.at_most(end["pitch"], rules["most_pitch"], "Check the pitch, or copy row by row");
    rules.multiple_of(end["pitch"], rules.is("Memset*") ? rules["unit"] : Value(),
                      "Pad each row to whole elements");
  }
  rules.at_least(end["length"], rules["width"],
                 "Give the elements from one row to the next, or 0 if they are packed");
  if (has_slices) {
    pitches.at_least(end["rows"], end.offset("y") + rules["height"],
                     "Give the number of rows from one slice to the next");
  }
}

// From the pointer to the last byte that is touched.
Value span_of(const End& end) {
  const Rules& rules = end.rules;
  const Value height = rules["height"].otherwise(1);
  const Value depth = rules["depth"].otherwise(1);
  if (height.is(0) || depth.is(0)) return {};
  const Value row = row_bytes(rules);
  const Value pitch = end["pitch"].otherwise((end["length"] * rules["unit"].otherwise(1)).otherwise(row));
  const Value rows = (end.offset("z") + (depth.number - 1)) * end["rows"].otherwise(height) +
                     end.offset("y") + (height.number - 1);
  if (rows.is(0)) return end.offset("x") + row;
  return (rows * pitch + end.offset("x") + row)
      .called(fmt::format("{} rows with a pitch of {}", format_count(rows.number + 1), pitch.text()));
}

// The driver takes a copy for pinned by its first byte.
void check_pinning(const End& end) {
  const Value start = end["start"];
  const Value bytes = end.rules["bytes"];
  if (!end["start.registered"].is_set()) return;
  const std::uint64_t room = start.where()->block.end() - start.number;
  if (bytes.number <= room) return;
  end.rules.misplaced(
      start,
      fmt::format("so the buffer is only partly pinned: that registration covers {} of its {} bytes",
                  format_count(room), bytes.text()),
      "Register the whole buffer in one call, or split the copy where the registered part ends");
}

void check_place(const End& end) {
  const Rules& rules = end.rules;
  rules.reaches(end["pointer"], span_of(end), "Check the sizes against the allocation; a width counts bytes");
  check_pinning(end);
  if (rules.is("Memset*"))
    rules.multiple_of(end["start"].otherwise(end["pointer"]), rules["unit"],
                      "Fill bytes instead, or align the address");
  if (!end.said_to_be_on_device()) return;
  if (end["pointer"].lies(host))
    rules.misplaced(end["pointer"], "where device memory is needed", "Check the direction and the pointers");
  if (end["start"].lies(host) && !end["start"].field->variable.empty()) {
    rules.misplaced(end["start"], "where device memory is needed",
                    "If that is a __device__ or __constant__ variable, use cudaMemcpyToSymbol, "
                    "cudaMemcpyFromSymbol or cudaGetSymbolAddress; otherwise check the direction");
  }
}

void check_batch(const Rules& rules) {
  const Value stream = rules["batch_stream"];
  if (stream.is(reinterpret_cast<std::uintptr_t>(CU_STREAM_LEGACY)))
    rules.blame("its stream is the default stream, which a batch may not use",
                "Pass a stream that you created");
  rules.not_zero(rules["count"].otherwise(rules["numops"]), "Skip the call when there is nothing to copy");
  rules.between(rules["numattrs"], 1, rules["count"],
                "Give each copy attributes, one set for each run of copies");
  rules.zero(rules["flags"]);
  rules.between(rules["order"], CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, CU_MEMCPY_SRC_ACCESS_ORDER_ANY,
                "Set it, usually to cudaMemcpySrcAccessOrderStream");
  const Value index = rules["index"];
  constexpr std::string_view kFix = "List the first copy of each set of attributes, rising from 0";
  if (!rules["previous_index"].known) rules.require(index.number == 0, index, "it must be 0", kFix);
  rules.at_least(index, rules["previous_index"] + 1, kFix);
  rules.require(index.number < rules["copies"].number, index,
                "it must be below count, " + rules["copies"].text(), kFix);
  for (const char* size : {"width", "height", "depth"})
    rules.not_zero(rules[size], "Leave empty copies out of the batch");
}

}  // namespace

void check_copies(const Rules& rules) {
  if (!rules.is("Memcpy* Memset*")) return;
  check_kind(rules);
  if (rules.is("MemcpyBatch Memcpy3DBatch")) check_batch(rules);
  const Value element = rules["dst.array.element"];
  if (const Value other = rules["src.array.element"]; rules["unit"].known && other.known) {
    rules.require(element.number == other.number, element, fmt::format("{} is {}", other.name, other.text()),
                  "Copy only between arrays whose elements have one size");
  }
  for (const auto check : {check_members, check_array, check_pitch, check_place}) {
    for (const char* key : {"dst", "src"}) check({rules, key});
  }
}

}  // namespace cudatrace::explain
