// The descriptors of the Tensor Memory Accelerator.
#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

constexpr std::uint64_t kMostRank = 5;
constexpr std::uint64_t kFirstWithTensorMaps = 9;
// By CUtensorMapDataType, up to the packed types.
constexpr std::array<std::uint64_t, 13> kElementBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

Value element_bytes(const Rules& rules) {
  const std::uint64_t type = rules["tensordatatype"].number;
  if (type >= kElementBytes.size()) return {};
  return {kElementBytes.at(type), counted(kElementBytes.at(type), "byte")};
}

// These have a gap behind each 16 values.
bool is_padded(const Rules& rules) {
  const Value type = rules["tensordatatype"];
  return type.is(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B) || type.is(CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B);
}

void check_modes(const Rules& rules) {
  const Value type = rules["tensordatatype"];
  const Value swizzle = rules["swizzle"];
  const Value capability = rules["capability"];
  const Rules support = rules.giving({CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_INVALID_VALUE});
  const std::string gpu = rules.failure().gpu;
  if (capability.known && capability.number < kFirstWithTensorMaps)
    support.blame(fmt::format("tensor maps need sm_90 or later, which {} is not", gpu),
                  "Use plain loads on this GPU");
  // Later GPUs may have more of each.
  if (capability.is(kFirstWithTensorMaps)) {
    support.require(type.number < kElementBytes.size(), type,
                    fmt::format("{} has only the types 0 to 12", gpu),
                    "Pass a CUtensorMapDataType; the packed ones need sm_100");
    support.require(swizzle.number <= CU_TENSOR_MAP_SWIZZLE_128B, swizzle,
                    fmt::format("{} has only the modes 0 to 3", gpu),
                    "Pass a CUtensorMapSwizzle; those with atoms need sm_100");
  }
  rules.between(rules["interleave"], 0, CU_TENSOR_MAP_INTERLEAVE_32B, "Pass a CUtensorMapInterleave");
  rules.between(rules["l2promotion"], 0, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "Pass a CUtensorMapL2promotion");
  const bool floating = type.number >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && type.number < kElementBytes.size();
  rules.require(floating || !rules["oobfill"].is_set(), rules["oobfill"],
                "only floating-point types can be filled with NaN", "Pass CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE");
}

void check_tensor(const Rules& rules) {
  const bool has_images = rules["interleave"].is_set() || !rules.is("TensorMapEncodeTiled");
  rules.between(rules["tensorrank"], has_images ? 3 : 1, kMostRank,
                has_images ? "Describe an interleaved or im2col tensor with 3 to 5 dimensions"
                           : "Merge dimensions that are contiguous");
  const Value alignment = rules["interleave"].is(CU_TENSOR_MAP_INTERLEAVE_32B) || is_padded(rules) ? 32 : 16;
  rules.multiple_of(rules["globaladdress"], alignment,
                    "Start the tensor at an aligned address; a slice may need a copy");
  for (std::uint64_t i = 0; i < kMostRank; ++i) {
    const Value size = rules[fmt::format("globaldim{}", i)];
    const Value stride = rules[fmt::format("globalstrides{}", i)];
    rules.not_zero(size, "Skip the map, and the launch, for an empty tensor");
    rules.at_most(size, std::uint64_t{1} << 32, "Split that dimension in two");
    rules.multiple_of(stride, alignment, "Give strides in bytes, and pad the tensor's rows to that multiple");
    rules.at_most(stride, (std::uint64_t{1} << 40) - 1,
                  "Check the strides, which begin with that of dimension 1");
    rules.between(rules[fmt::format("elementstrides{}", i)], 1, 8,
                  "Pass 1 for each dimension to take every element");
  }
  if (is_padded(rules)) rules.multiple_of(rules["globaldim0"], 128, "Pad the rows of a packed tensor");
  if (rules["tensordatatype"].is(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B))
    rules.multiple_of(rules["globaldim0"], 2, "Pad the rows of a packed tensor");
}

void check_box(const Rules& rules) {
  Value bytes = element_bytes(rules);
  for (std::uint64_t i = 0; i < kMostRank; ++i) {
    const Value size = rules[fmt::format("boxdim{}", i)];
    rules.between(size, 1, 256, "Use a smaller tile, and load it several times");
    const Value step = rules[fmt::format("elementstrides{}", i)];
    if (size.known && step.is_set()) bytes = bytes * (size.number / step.number);
  }
  rules.between(rules["channelsperpixel"], 1, 256, "Load fewer channels at a time");
  rules.between(rules["pixelspercolumn"], 1, 1024, "Load fewer pixels at a time");
  const Value inner = rules["boxdim0"].otherwise(rules["channelsperpixel"]);
  if (is_padded(rules))
    rules.require(inner.is(128), inner, "it must be 128 for this packed type", "Use rows of 128");
  if (!rules["interleave"].is_set()) {
    const Value row = inner * element_bytes(rules);
    rules.multiple_of(row, 16, "Make the tile's rows whole multiples of 16 bytes");
    if (const std::uint64_t swizzle = rules["swizzle"].number; swizzle != 0) {
      rules.at_most(
          row, {swizzle >= CU_TENSOR_MAP_SWIZZLE_128B ? 128U : 16U << swizzle, "the span of its swizzle"},
          "Make the tile narrower, or choose a wider swizzle");
    }
  }
  rules.at_most(bytes.called("the size of the box in bytes"), rules["most_shared"], "Use a smaller tile");
}

// The corners share 16 bits among the dimensions of an image.
void check_corners(const Rules& rules) {
  const std::uint64_t rank = rules["tensorrank"].number;
  const std::uint64_t reach = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
  for (std::uint64_t i = 0; i + 2 < kMostRank; ++i) {
    for (const char* corner : {"lower", "upper"})
      rules.between(rules[fmt::format("pixelbox{}corner{}", corner, i)], 0 - reach, reach - 1,
                    "Use less padding or a smaller filter");
  }
}

}  // namespace

void check_tensor_maps(const Rules& rules) {
  if (!rules.is("TensorMapEncode*")) return;
  check_modes(rules);
  check_tensor(rules);
  check_box(rules);
  check_corners(rules);
  // Not every driver minds.
  rules.inferring().multiple_of(rules["tensormap"], 64, "Declare the CUtensorMap with alignas(64)");
}

}  // namespace cudatrace::explain
