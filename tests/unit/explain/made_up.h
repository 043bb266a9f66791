// Builds plain evidence.
#pragma once

#include <cuda.h>
#include <gmock/gmock.h>

#include "explain/explain.h"
#include "explain/values.h"

namespace cudatrace::explain {

// Matches a finding whose summary and fix, joined by " | ", hold each part.
template <typename... Parts>
auto says(Parts... parts) {
  return testing::ResultOf([](const Finding& finding) { return finding.summary + " | " + finding.fix; },
                           testing::AllOf(testing::_, testing::HasSubstr(parts)...));
}

inline Site site(unsigned line) { return {StackId{line}, "app.cu:" + std::to_string(line)}; }

constexpr std::uint64_t kMemory = 0x7f00'0000'0000;

inline Placement inside(std::uint64_t address, std::uint64_t bytes) {
  return {Placement::Kind::inside, address, {.address = address, .bytes = bytes, .made = site(3)}};
}

inline Placement freed(std::uint64_t address, std::uint64_t bytes) {
  Placement where = inside(address, bytes);
  where.kind = Placement::Kind::freed;
  where.block.freed = site(5);
  return where;
}

template <typename T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// A fault whose one candidate was launched at app.cu:9. Arguments are added in their order.
struct MadeUp : Fault {
  explicit MadeUp(const std::string& kernel, int error = CUDA_ERROR_ILLEGAL_ADDRESS) : Fault{error} {
    add(kernel);
  }

  Work& work() { return candidates.back().work; }

  MadeUp& add(const std::string& kernel, Candidate::Standing standing = Candidate::Standing::running) {
    candidates.push_back({{.kind = WorkKind::kernel,
                           .launch = candidates.size() + 1,
                           .queue_place = candidates.size(),
                           .queued = site(9),
                           .code = {kernel},
                           .shape = {{1, 1, 1}, {32, 1, 1}}},
                          standing});
    return *this;
  }
  template <typename T>
  MadeUp& value(T number) {
    const std::vector<std::string> types = parameter_types(work().code.name);
    work().arguments.push_back(
        {types.empty() ? "" : types.at(work().arguments.size()), bytes_of<T>({number})});
    return *this;
  }
  MadeUp& pointer(const Placement& where) {
    work().pointers.push_back({work().arguments.size(), {}, where});
    return value(where.address);
  }
  template <typename T>
  MadeUp& buffer(std::uint64_t at, const std::vector<T>& values) {
    buffers.push_back({at, bytes_of(values)});
    return pointer(inside(at, values.size() * sizeof(T)));
  }
  MadeUp& page(std::uint64_t at, AccessKind kind = AccessKind::read) {
    readings.pages = {{at / kPageBytes * kPageBytes, kind}};
    return *this;
  }
  MadeUp& warp(WarpTrouble trouble, std::uint64_t at, MemorySpace space = MemorySpace::global) {
    readings.warps = {{trouble, 0, at, kMemory, space}};
    return *this;
  }
  MadeUp& assertion(const std::string& text, const std::string& function = "helper") {
    code = CUDA_ERROR_ASSERT;
    readings.assertions = {{text, "app.cu", 4, function}};
    return *this;
  }
  Finding finding() const { return explain(*this); }
};

}  // namespace cudatrace::explain
