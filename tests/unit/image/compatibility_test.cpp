#include "image/compatibility.h"

#include <cstdlib>

#include <gtest/gtest.h>

namespace cudatrace::image {
namespace {

Code cubin(const char* target) { return {.kind = Kind::cubin, .target = *parse_target(target)}; }
Code ptx(const char* target, PtxVersion version = {7, 0}) {
  return {.kind = Kind::ptx, .target = *parse_target(target), .ptx = version};
}

TEST(Compatibility, Targets) {
  using enum Outcome;
  const struct {
    Code code;
    int gpu;
    Outcome outcome;
  } cases[] = {
      {cubin("80"), 80, native},    {cubin("80"), 89, native},    {cubin("86"), 80, none},
      {cubin("80"), 90, none},      {cubin("90a"), 90, native},   {cubin("100a"), 103, none},
      {cubin("100f"), 103, native}, {cubin("103f"), 100, none},   {cubin("120f"), 121, native},
      {cubin("100f"), 120, none},   {cubin("100"), 101, none},    {cubin("101"), 103, none},
      {cubin("101"), 110, unknown}, {cubin("87"), 87, native},    {cubin("80"), 87, unknown},
      {cubin("87"), 89, unknown},   {cubin("72"), 87, none},      {ptx("52"), 120, jit},
      {ptx("90"), 89, none},        {ptx("90a"), 90, jit},        {ptx("90a"), 100, none},
      {ptx("100f"), 103, jit},      {ptx("100f"), 120, none},     {ptx("80"), 87, jit},
      {ptx("80"), 130, jit},        {cubin("130"), 130, native},  {cubin("100"), 109, unknown},
      {cubin("100"), 107, native},  {cubin("103f"), 107, native}, {ptx("107f"), 103, none},
      {cubin("107f"), 110, none},
  };
  for (const auto& each : cases) {
    EXPECT_EQ(judge(each.code, {each.gpu}).outcome, each.outcome)
        << target_name(each.code) << " on " << each.gpu;
  }
}

TEST(Compatibility, WhatIsNotKnownIsNeverIncompatible) {
  for (int unknown = 20; unknown < 200; ++unknown) {
    if (find_architecture(unknown) != nullptr) continue;
    for (const Architecture& known : architectures()) {
      for (const Kind kind : {Kind::cubin, Kind::ptx, Kind::lto, Kind::unknown}) {
        for (const Suffix suffix : {Suffix::none, Suffix::specific, Suffix::family}) {
          const Code new_code{.kind = kind, .target = {unknown, suffix}};
          const Code old_code{.kind = kind, .target = {known.capability, suffix}};
          ASSERT_NE(judge(new_code, {known.capability}).outcome, Outcome::none) << target_name(new_code);
          ASSERT_NE(judge(old_code, {unknown}).outcome, Outcome::none)
              << target_name(old_code) << " on " << unknown;
        }
      }
    }
  }
}

TEST(Compatibility, EachDriverTakesItsOwnPtxAndNoLater) {
  for (const Release& writer : releases()) {
    for (const Release& reader : releases()) {
      const Code code = ptx("50", writer.ptx);
      const Fit fit = judge(code, {75, reader.version});
      ASSERT_EQ(fit.outcome, writer.ptx <= reader.ptx ? Outcome::jit : Outcome::none);
      if (fit.outcome != Outcome::none) continue;
      EXPECT_EQ(judge(code, {75, fit.needs_driver}).outcome, Outcome::jit);
      EXPECT_EQ(judge(code, {75, fit.needs_driver - 10}).outcome, Outcome::none);
    }
  }
}

TEST(Compatibility, FuturePtxIsTooNewOnlyForAKnownDriver) {
  const Code code = ptx("75", {19, 9});
  EXPECT_EQ(judge(code, {90, 13000}).obstacle, Obstacle::ptx_version);
  EXPECT_EQ(judge(code, {90, 13000}).needs_driver, 0);
  EXPECT_EQ(judge(code, {90, 20000}).outcome, Outcome::unknown);
}

TEST(Compatibility, ZstdNeedsDriver550) {
  Code code = cubin("80");
  code.compression = Compression::zstd;
  EXPECT_EQ(judge(code, {80, 12030}).obstacle, Obstacle::compression);
  EXPECT_EQ(judge(code, {80, 12040}).outcome, Outcome::native);
  code.set_toolkit(13000);
  EXPECT_EQ(judge(code, {80, 12030}).needs_driver, 13000);
}

TEST(Compatibility, ACubinRunsOnAnyDriverOfItsMajorRelease) {
  Code code = cubin("80");
  code.set_toolkit(12090);
  EXPECT_EQ(judge(code, {80, 12000}).outcome, Outcome::native);
  EXPECT_EQ(judge(code, {80, 11080}).obstacle, Obstacle::newer_toolkit);
}

TEST(Compatibility, PrefersTheClosestCubinAndThenPtx) {
  const Image image{{ptx("75"), cubin("80"), cubin("86"), cubin("90")}};
  EXPECT_EQ(judge(image, {89}).code, &image.codes[2]);
  EXPECT_EQ(judge(image, {120}).code, &image.codes[0]);
}

TEST(Compatibility, ReportsTheMissThatTheOldestDriverCures) {
  Image image{{cubin("75"), ptx("80", {8, 8}), cubin("80")}};
  image.codes[2].compression = Compression::zstd;
  EXPECT_EQ(judge(image, {80, 12020}).needs_driver, 12040);
  EXPECT_EQ(judge(image, {90, 12020}).needs_driver, 12090);
}

TEST(Compatibility, DamageMattersOnlyInTheCodeThatWouldBePicked) {
  Image image{{cubin("80"), cubin("90"), ptx("80")}};
  image.codes[0].damage = "broken";
  EXPECT_EQ(judge(image, {90}).outcome, Outcome::native);
  EXPECT_EQ(judge(image, {80}).obstacle, Obstacle::damage);
}

TEST(Compatibility, JitVariables) {
  const Image image{{cubin("80"), ptx("86")}};
  const JitSettings forced{.forced_by = "A"};
  const JitSettings disabled{.disabled_by = "B"};
  EXPECT_EQ(judge(image, {86, 0, forced}).outcome, Outcome::jit);
  EXPECT_EQ(judge(image, {80, 0, forced}).obstacle, Obstacle::jit_forced);
  EXPECT_EQ(judge(image, {86, 0, disabled}).outcome, Outcome::native);
  EXPECT_EQ(judge(image, {90, 0, disabled}).obstacle, Obstacle::jit_disabled);
}

TEST(Compatibility, TheVariableWithPtxInItsNameWins) {
  setenv("CUDA_FORCE_JIT", "1", 1);
  EXPECT_EQ(JitSettings::from_environment().forced_by, "CUDA_FORCE_JIT");
  setenv("CUDA_FORCE_PTX_JIT", "0", 1);
  EXPECT_EQ(JitSettings::from_environment().forced_by, "");
  unsetenv("CUDA_FORCE_JIT");
  unsetenv("CUDA_FORCE_PTX_JIT");
}

TEST(Targets, AreReadAsPeopleTypeThem) {
  for (const char* text : {"86", "8.6", "sm_86", "SM_86", "sm86", " Sm-8.6\r\n", "compute_86"}) {
    EXPECT_EQ(parse_target(text), Target{86}) << text;
  }
  EXPECT_EQ(parse_target("12.0F"), (Target{120, Suffix::family}));
  for (const char* text : {"", "sm_", "8", "8.", "8.60", "-86", "H100", "a", "99999999999999"}) {
    EXPECT_EQ(parse_target(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace cudatrace::image
