// Arrays, textures and surfaces.
#include <cuda.h>
#include <driver_types.h>
#include <fmt/core.h>

#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

constexpr std::uint64_t kCubeFaces = 6;

void check_format(const Rules& all) {
  const Rules rules = all.giving({cudaErrorInvalidChannelDescriptor, cudaErrorInvalidValue});
  const Value bits = rules["bits"];
  const Value channels = rules["channels"];
  rules.require(!rules["format"].is(0), rules["format"], "that is no CUarray_format",
                "Set it to one of CU_AD_FORMAT_*");
  rules.require(
      bits.is(8) || bits.is(16) || bits.is(32), bits, "a channel has 8, 16 or 32 bits",
      "Make the format with cudaCreateChannelDesc for a type of up to 32 bits; store a double as an int2");
  rules.require(!rules["floating"].is_set() || !bits.is(8), bits,
                "a floating-point channel has 16 or 32 bits", "Give the size of a channel in bits");
  for (const char* key : {"bits.y", "bits.z", "bits.w"}) {
    rules.require(rules[key].is(0) || rules[key].is(bits.number), rules[key],
                  fmt::format("all channels must have one size, and desc.x is {}", bits.text()),
                  "Give each channel the same number of bits");
  }
  rules.require(channels.is(1) || channels.is(2) || channels.is(4), channels, "it must be 1, 2 or 4",
                "Pad three channels to four, as from float3 to float4");
}

void check_array(const Rules& rules) {
  const Value flags = rules["flags"];
  const Value height = rules["height"];
  const Value depth = rules["depth"];
  const bool layered = flags.has_bits(CUDA_ARRAY3D_LAYERED);
  check_format(rules);
  rules.only_bits(flags, 0x1ff, "Pass only cudaArray* flags");
  rules.not_zero(rules["width"], "Skip the array when it is empty");
  if (flags.has_bits(CUDA_ARRAY3D_CUBEMAP)) {
    rules.require(height.is(rules["width"].number), height,
                  "a cubemap is square, and its width is " + rules["width"].text(), "Make the faces square");
    rules.require(layered ? depth.number % kCubeFaces == 0 : depth.is(kCubeFaces), depth,
                  "a cubemap has 6 faces", "Give a depth of 6 for each cube");
  }
  if (layered) rules.require(depth.is_set(), depth, "it counts the layers", "Ask for at least one layer");
  if (!layered && depth.is_set())
    rules.require(height.is_set(), height, "an array with a depth needs a height",
                  "Give a height of at least 1");
  if (flags.has_bits(CUDA_ARRAY3D_TEXTURE_GATHER) && (depth.is_set() || !height.is_set()))
    rules.blame("flags asks for texture gather, but only a 2D array can have that",
                "Drop cudaArrayTextureGather");
  for (const std::string side : {"width", "height", "depth"})
    rules.at_most(rules[side], rules["most_" + side],
                  "Split the data over several arrays; these sizes count elements");
}

void check_surface(const Rules& rules) {
  rules.require(rules["type"].is(CU_RESOURCE_TYPE_ARRAY), rules["type"],
                "a surface needs an array, which is type 0",
                "Allocate an array with cudaArraySurfaceLoadStore, and make the surface of that");
  const Value flags = rules["array.flags"];
  if (flags.known && !flags.has_bits(CUDA_ARRAY3D_SURFACE_LDST))
    rules.blame("its array was made without cudaArraySurfaceLoadStore",
                "Pass that flag when you allocate the array");
}

// The driver does not check a texture against its allocation, nor its pitch against its width.
void check_memory_behind(const Rules& rules) {
  const Value pointer = rules["pointer"];
  if (pointer.is(0))
    rules.misplaced(pointer, "", "Check that the allocation succeeded, and that it is passed here");
  rules.multiple_of(rules["pitch"], rules["pitch_alignment"],
                    "Allocate the rows with cudaMallocPitch, and pass the pitch that it returns");
  rules.multiple_of(pointer, rules["alignment"],
                    "Start the texture at an aligned address, and add the offset to the coordinates");
  for (const std::string size : {"width", "height", "pitch"})
    rules.at_most(rules[size], rules["most_" + size], "Split the data over several textures");
  const std::uint64_t element = rules["bits"].number * rules["channels"].number / 8;
  if (rules["bytes"].known && element != 0) {
    rules.at_most({rules["bytes"].number / element, "the number of elements in sizeInBytes"},
                  rules["most_elements"],
                  "Split the data over several textures, or read it with plain loads");
  }
}

void check_reading(const Rules& rules) {
  const Value floating = rules["floating"];
  const Value normalised = rules["normalised"];
  if (normalised.is_set() && (floating.is_set() || rules["bits"].is(32))) {
    rules.giving({cudaErrorInvalidNormSetting, cudaErrorInvalidValue})
        .blame(
            fmt::format("readMode is cudaReadModeNormalizedFloat, but only 8-bit and 16-bit integers can be "
                        "normalised, and these are {}-bit {}",
                        rules["bits"].text(), floating.is_set() ? "floats" : "integers"),
            "Use cudaReadModeElementType");
  }
  if (rules["filtered"].is_set() && floating.is(0) && normalised.is(0)) {
    rules.giving({cudaErrorInvalidFilterSetting})
        .blame(
            "filterMode is cudaFilterModeLinear, but the texture returns integers, which cannot be filtered",
            rules["bits"].is(32) ? "Use cudaFilterModePoint, or store floats"
                                 : "Use cudaFilterModePoint, or cudaReadModeNormalizedFloat");
  }
}

void check_texture(const Rules& rules) {
  rules.between(rules["type"], CU_RESOURCE_TYPE_ARRAY, CU_RESOURCE_TYPE_PITCH2D,
                "Clear the struct with = {} and then set resType");
  rules.zero(rules["flags"]);
  check_format(rules);
  check_reading(rules);
  check_memory_behind(rules);
}

}  // namespace

void check_textures(const Rules& rules) {
  if (rules.is(
          "MallocArray Malloc3DArray MallocMipmappedArray ArrayCreate Array3DCreate MipmappedArrayCreate"))
    check_array(rules);
  if (!rules.is("CreateTextureObject CreateSurfaceObject TexObjectCreate SurfObjectCreate")) return;
  if (rules["array"].is(0)) {
    rules.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_INVALID_HANDLE})
        .blame(
            "resType says that the resource is an array, but that array is null",
            "Set resType for the member of res that you filled in, and check that the array was allocated");
  }
  rules.is("CreateSurfaceObject SurfObjectCreate") ? check_surface(rules) : check_texture(rules);
}

}  // namespace cudatrace::explain
