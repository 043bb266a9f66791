// The checks that run the validation kernels and compare what they give with what the host computes.
#pragma once

#include <span>

#include "row.h"

namespace cudatrace::doctor {

constexpr const char* kPeerCheck = "peers";
constexpr const char* kResetAdvice = "Look for NVRM lines in dmesg, then reset the GPU or reboot.";

struct Check {
  const char* name;
  // Returns what was shown to work, or throws. The GPU's context is current.
  std::string (*body)(const Gpu& gpu);
};

// The simplest comes first.
std::span<const Check> all_checks();

// Starts CUDA, so it belongs in a child process.
Row run_check(const Check& check, const Gpu& gpu);

}  // namespace cudatrace::doctor
