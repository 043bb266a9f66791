#include "image/releases.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::image {
namespace {

constexpr Release kReleases[] = {
    {9000, {6, 0}, 384},  {9010, {6, 1}, 390},  {9020, {6, 2}, 396},  {10000, {6, 3}, 410},
    {10010, {6, 4}, 418}, {10020, {6, 5}, 440}, {11000, {7, 0}, 450}, {11010, {7, 1}, 455},
    {11020, {7, 2}, 460}, {11030, {7, 3}, 465}, {11040, {7, 4}, 470}, {11050, {7, 5}, 495},
    {11060, {7, 6}, 510}, {11070, {7, 7}, 515}, {11080, {7, 8}, 520}, {12000, {8, 0}, 525},
    {12010, {8, 1}, 530}, {12020, {8, 2}, 535}, {12030, {8, 3}, 545}, {12040, {8, 4}, 550},
    {12050, {8, 5}, 555}, {12060, {8, 5}, 560}, {12070, {8, 6}, 565}, {12080, {8, 7}, 570},
    {12090, {8, 8}, 575}, {13000, {9, 0}, 580}, {13010, {9, 1}, 590}, {13020, {9, 2}, 595},
    {13030, {9, 3}, 610}, {13040, {9, 4}, 615}, {13050, {9, 5}, 620},
};

}  // namespace

std::span<const Release> releases() { return kReleases; }

const Release* release_at(int version) {
  const Release* found = nullptr;
  for (const Release& release : kReleases) {
    if (release.version <= version) found = &release;
  }
  return found;
}

const Release* release_for(PtxVersion ptx) {
  for (const Release& release : kReleases) {
    if (release.ptx >= ptx) return &release;
  }
  return nullptr;
}

std::string format_ptx_version(PtxVersion ptx) { return fmt::format("{}.{}", ptx.major, ptx.minor); }

std::string describe_driver(int version) {
  const Release* release = release_at(version);
  if (release == nullptr || release->version != version)
    return "a driver for CUDA " + format_cuda_version(version);
  return fmt::format("driver {} (CUDA {})", release->driver_branch, format_cuda_version(version));
}

}  // namespace cudatrace::image
