// Arrays, textures, surfaces and tensor maps. A format is the keys bits (of one channel), channels and
// floating.
#include <algorithm>

#include <driver_types.h>
#include <fmt/core.h>
#include <texture_types.h>

#include "evidence/request_reader.h"
#include "state/resources.h"

namespace cudatrace::evidence {
namespace {

// 0 for the packed, planar and compressed formats, which have rules of their own.
unsigned bits_of(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 8;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 16;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 32;
    default:
      return 0;
  }
}

void add_format(RequestReader& in, CUarray_format format, const std::string& name, unsigned channels) {
  in.set("format", "the format", format);
  if (bits_of(format) == 0) return;
  in.set("bits", "the format", bits_of(format));
  in.set("channels", name, channels);
  in.set("floating", "the format", format == CU_AD_FORMAT_HALF || format == CU_AD_FORMAT_FLOAT ? 1 : 0);
}

void add_format(RequestReader& in, const cudaChannelFormatDesc& format) {
  if (format.f > cudaChannelFormatKindNone) return;
  in.set("bits", "desc.x", format.x);
  in.set("bits.y", "desc.y", format.y);
  in.set("bits.z", "desc.z", format.z);
  in.set("bits.w", "desc.w", format.w);
  in.set("channels", "the number of channels in desc",
         format.w != 0   ? 4
         : format.z != 0 ? 3
         : format.y != 0 ? 2
                         : 1);
  in.set("floating", "desc.f", format.f == cudaChannelFormatKindFloat ? 1 : 0);
}

void add_shape(RequestReader& in, const auto& shape) {
  in.set("width", "Width", shape.Width);
  in.set("height", "Height", shape.Height);
  add_format(in, shape.Format, "NumChannels", shape.NumChannels);
}

// Which limits apply depends on the kind of array. The attributes for one kind follow each other.
void add_array_limits(RequestReader& in) {
  const auto add = [&](std::string_view name, int first, std::initializer_list<const char*> keys) {
    for (int i = 0; const char* key : keys) {
      in.set_limit(fmt::format("most_{}", key), keys.size() > 1 ? fmt::format("{}[{}]", name, i) : name,
                   first + i);
      ++i;
    }
  };
  const std::uint64_t flags = in["flags"];
  if ((flags & CUDA_ARRAY3D_CUBEMAP) != 0) {
    add("maxTextureCubemap", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_WIDTH, {"width"});
  } else if ((flags & CUDA_ARRAY3D_LAYERED) != 0 && in["height"] == 0) {
    add("maxTexture1DLayered", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH, {"width", "depth"});
  } else if ((flags & CUDA_ARRAY3D_LAYERED) != 0) {
    add("maxTexture2DLayered", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH,
        {"width", "height", "depth"});
  } else if (in["depth"] != 0) {
    add("maxTexture3D", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH, {"width", "height", "depth"});
  } else if (in["height"] != 0) {
    add("maxTexture2D", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH, {"width", "height"});
  } else {
    add("maxTexture1D", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH, {"width"});
  }
}

void add_format_of(RequestReader& in, const auto& memory) {
  if constexpr (requires { memory.desc; }) {
    add_format(in, memory.desc);
  } else {
    add_format(in, memory.format, "numChannels", memory.numChannels);
  }
}

void add_texture_array(RequestReader& in, const void* array) {
  in.set("array", "the array", reinterpret_cast<std::uintptr_t>(array));
  if (const auto shape = state::arrays.find(in["array"])) {
    add_format(in, shape->Format, "NumChannels", shape->NumChannels);
    in.set("array.flags", "the array's flags", shape->Flags);
  }
}

// The two interfaces number the kinds of resource alike.
void add_resource(RequestReader& in, const auto& resource, const void* array) {
  const int type = resource.resType;
  in.set("type", "resType", type);
  if (type == CU_RESOURCE_TYPE_ARRAY) add_texture_array(in, array);
  if (type == CU_RESOURCE_TYPE_LINEAR) {
    const auto& line = resource.res.linear;
    in.set_address("pointer", "devPtr", line.devPtr);
    in.set("bytes", "sizeInBytes", line.sizeInBytes);
    add_format_of(in, line);
    in.set_limit("most_elements", "limit for linear textures",
                 CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
  }
  if (type == CU_RESOURCE_TYPE_PITCH2D) {
    const auto& rows = resource.res.pitch2D;
    in.set_address("pointer", "devPtr", rows.devPtr);
    in.set("width", "width", rows.width);
    in.set("height", "height", rows.height);
    in.set("pitch", "pitchInBytes", rows.pitchInBytes);
    add_format_of(in, rows);
    in.set_limit("most_width", "maxTexture2DLinear[0]", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH);
    in.set_limit("most_height", "maxTexture2DLinear[1]", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT);
    in.set_limit("most_pitch", "maxTexture2DLinear[2]", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH);
    in.set_limit("pitch_alignment", "texturePitchAlignment", CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT);
  }
  in.set_limit("alignment", "textureAlignment", CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
}

// The keys are those of the parameter and the index: globaldim0.
template <typename T>
void add_list(RequestReader& in, const std::string& key, std::uint64_t count) {
  if (!in.has(key)) return;
  const std::string name = in.request().fields.at(key).name;
  for (std::size_t i = 0; i < count; ++i) {
    if (const auto value = in.peek<T>(key, i))
      in.set(fmt::format("{}{}", key, i), fmt::format("{}[{}]", name, i), *value);
  }
}

}  // namespace

void add_array(RequestReader& in, const std::string& key, const std::string& name, const void* array) {
  const auto shape = state::arrays.find(in.set(key, name, reinterpret_cast<std::uintptr_t>(array)).value);
  if (!shape || bits_of(shape->Format) == 0) return;
  in.set(key + ".width", "the array's width", shape->Width);
  in.set(key + ".height", "the array's height", std::max<std::size_t>(shape->Height, 1));
  in.set(key + ".depth", "the array's depth", std::max<std::size_t>(shape->Depth, 1));
  in.set(key + ".element", "the element size of " + name, bits_of(shape->Format) / 8 * shape->NumChannels);
}

void read_array(RequestReader& in) {
  if (in.has("desc")) {
    if (const auto format = in.peek<cudaChannelFormatDesc>("desc")) add_format(in, *format);
    if (in.has("extent")) {
      const auto extent = in.passed<cudaExtent>("extent");
      in.set("width", "extent.width", extent.width);
      in.set("height", "extent.height", extent.height);
      in.set("depth", "extent.depth", extent.depth);
    }
  } else if (in.is("ArrayCreate")) {
    if (const auto shape = in.peek<CUDA_ARRAY_DESCRIPTOR>("pallocatearray")) add_shape(in, *shape);
  } else if (const auto shape = in.peek<CUDA_ARRAY3D_DESCRIPTOR>(
                 in.is("Array3DCreate") ? "pallocatearray" : "pmipmappedarraydesc")) {
    add_shape(in, *shape);
    in.set("depth", "Depth", shape->Depth);
    in.set("flags", "Flags", shape->Flags);
  }
  add_array_limits(in);
}

void read_texture(RequestReader& in) {
  if (in.is("Create*")) {
    if (const auto resource = in.peek<cudaResourceDesc>("presdesc"))
      add_resource(in, *resource, resource->res.array.array);
    if (const auto reading = in.peek<cudaTextureDesc>("ptexdesc")) {
      in.set("filtered", "filterMode", reading->filterMode);
      in.set("normalised", "readMode", reading->readMode);
    }
  } else if (const auto resource = in.peek<CUDA_RESOURCE_DESC>("presdesc")) {
    add_resource(in, *resource, resource->res.array.hArray);
    in.set("flags", "flags", resource->flags);
  }
}

void read_tensor_map(RequestReader& in) {
  constexpr std::uint64_t kMostRank = 5;
  const std::uint64_t rank = std::clamp<std::uint64_t>(in["tensorrank"], 1, kMostRank);
  in.alias_address("tensormap", {"tensormap"});
  in.alias_address("globaladdress", {"globaladdress"});
  in.set_limit("capability", "major", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  in.set_limit("most_shared", "sharedMemPerMultiprocessor",
               CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  add_list<cuuint64_t>(in, "globaldim", rank);
  add_list<cuuint64_t>(in, "globalstrides", rank - 1);
  add_list<cuuint32_t>(in, "boxdim", rank);
  add_list<cuuint32_t>(in, "elementstrides", rank);
  add_list<int>(in, "pixelboxlowercorner", std::max<std::uint64_t>(rank, 2) - 2);
  add_list<int>(in, "pixelboxuppercorner", std::max<std::uint64_t>(rank, 2) - 2);
}

}  // namespace cudatrace::evidence
