// Arrays, textures, surfaces and tensor maps.
#include "refused.h"

void arrays() {
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  cudaChannelFormatDesc format = floats;
  cudaArray_t made = nullptr;
  REFUSED(array_three_channels, cudaMallocArray(&made, WITH(format, it.y = it.z = 32), 64, 64));
  REFUSED(array_doubles, cudaMallocArray(&made, WITH(format, it.x = 64), 64, 64));
  REFUSED(array_mixed_channels, cudaMallocArray(&made, WITH(format, it.y = 16), 64, 64));
  REFUSED(array_byte_floats, cudaMallocArray(&made, WITH(format, it.x = 8), 64, 64));
  REFUSED(array_no_format,
          cudaMallocArray(&made, WITH(format, it = cudaCreateChannelDesc<double>()), 64, 64));
  REFUSED(array_no_width, cudaMallocArray(&made, &floats, 0, 64));
  REFUSED(array_too_long, cudaMallocArray(&made, &floats, 200000));
  REFUSED(array_too_high, cudaMallocArray(&made, &floats, 64, 70000));
  REFUSED(array_flags, cudaMallocArray(&made, &floats, 64, 64, 0x4000));
  REFUSED(volume_too_deep, cudaMalloc3DArray(&made, &floats, {8, 8, 40000}));
  REFUSED(volume_no_height, cudaMalloc3DArray(&made, &floats, {8, 0, 8}));
  REFUSED(volume_layers, cudaMalloc3DArray(&made, &floats, {8, 8, 3000}, cudaArrayLayered));
  REFUSED(volume_no_layers, cudaMalloc3DArray(&made, &floats, {8, 8, 0}, cudaArrayLayered));
  REFUSED(volume_gather, cudaMalloc3DArray(&made, &floats, {8, 8, 8}, cudaArrayTextureGather));
  REFUSED(cube_not_square, cudaMalloc3DArray(&made, &floats, {8, 9, 6}, cudaArrayCubemap));
  REFUSED(cube_faces, cudaMalloc3DArray(&made, &floats, {8, 8, 5}, cudaArrayCubemap));

  CUarray raw = nullptr;
  CUDA_ARRAY_DESCRIPTOR flat{64, 64, CU_AD_FORMAT_FLOAT, 1};
  REFUSED(cu_array_channels, cuArrayCreate(&raw, WITH(flat, it.NumChannels = 3)));
  REFUSED(cu_array_format, cuArrayCreate(&raw, WITH(flat, it.Format = {})));
  REFUSED(cu_array_too_wide, cuArrayCreate(&raw, WITH(flat, it.Width = 200000)));
}

void textures() {
  char* device = device_bytes(kMiB);
  cudaTextureObject_t made = 0;
  cudaTextureDesc reading{};
  const auto create = [&](const cudaResourceDesc* resource, const cudaTextureDesc* how = nullptr) {
    return cudaCreateTextureObject(&made, resource, how != nullptr ? how : &reading, nullptr);
  };
  cudaResourceDesc image{cudaResourceTypePitch2D};
  image.res.pitch2D = {device, cudaCreateChannelDesc<float>(), 101, 64, 512};
  REFUSED(texture_pitch, create(WITH(image, it.res.pitch2D.pitchInBytes = 404)));
  REFUSED(texture_huge_pitch, create(WITH(image, it.res.pitch2D.pitchInBytes = 4 * kMiB)));
  REFUSED(texture_misaligned, create(WITH(image, it.res.pitch2D.devPtr = device + 64)));
  REFUSED(texture_too_high, create(WITH(image, it.res.pitch2D.height = 70000)));
  REFUSED(texture_null, create(WITH(image, it.res.pitch2D.devPtr = nullptr)));
  REFUSED(texture_no_format, create(WITH(image, it.res.pitch2D.desc = {})));
  REFUSED(texture_type, create(WITH(image, it.resType = static_cast<cudaResourceType>(9))));
  REFUSED(texture_normalised_floats,
          create(&image, WITH(reading, it.readMode = cudaReadModeNormalizedFloat)));
  image.res.pitch2D.desc = cudaCreateChannelDesc<int>();
  REFUSED(texture_filtered_integers, create(&image, WITH(reading, it.filterMode = cudaFilterModeLinear)));
  REFUSED(texture_normalised_words, create(&image, WITH(reading, it.readMode = cudaReadModeNormalizedFloat)));

  cudaResourceDesc line{cudaResourceTypeLinear};
  line.res.linear = {device, cudaCreateChannelDesc<char>(), kMiB / 2};
  REFUSED(texture_line_misaligned, create(WITH(line, it.res.linear.devPtr = device + 4)));
  REFUSED(texture_line_too_long, create(WITH(line, it.res.linear.sizeInBytes = 3000 * kMiB)));

  CUDA_RESOURCE_DESC raw{CU_RESOURCE_TYPE_PITCH2D};
  raw.res.pitch2D = {address(device), CU_AD_FORMAT_FLOAT, 1, 101, 64, 512};
  const CUDA_TEXTURE_DESC sampling{};
  REFUSED(cu_texture_channels,
          cuTexObjectCreate(&made, WITH(raw, it.res.pitch2D.numChannels = 3), &sampling, nullptr));
  REFUSED(cu_texture_flags, cuTexObjectCreate(&made, WITH(raw, it.flags = 5), &sampling, nullptr));

  cudaResourceDesc array{cudaResourceTypeArray};
  REFUSED(texture_no_array, create(&array));
  REFUSED(surface_no_array, cudaCreateSurfaceObject(&made, &array));
  cudaMallocArray(&array.res.array.array, &image.res.pitch2D.desc, 64, 64);
  REFUSED(texture_filtered_array, create(&array, WITH(reading, it.filterMode = cudaFilterModeLinear)));
  cudaFreeArray(array.res.array.array);
  REFUSED(surface_of_rows, cudaCreateSurfaceObject(&made, &image));
}

void tensor_maps() {
  alignas(128) static char room[2 * sizeof(CUtensorMap)];
  struct Map {
    char* data;
    char* made = room;
    CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    unsigned rank = 2;
    cuuint64_t sizes[6] = {512, 64, 2, 1, 1, 1};
    cuuint64_t strides[5] = {1024, 65536, 131072, 131072, 131072};
    cuuint32_t box[6] = {64, 8, 1, 1, 1, 1};
    cuuint32_t steps[6] = {1, 1, 1, 1, 1, 1};
    CUtensorMapInterleave interleave{};
    CUtensorMapSwizzle swizzle{};
    CUtensorMapFloatOOBfill fill{};
    int corner[3] = {};
    unsigned channels = 64;
    unsigned pixels = 8;
  } map{device_bytes(kMiB)};
  const auto tiled = [](Map* it) {
    return cuTensorMapEncodeTiled(reinterpret_cast<CUtensorMap*>(it->made), it->type, it->rank, it->data,
                                  it->sizes, it->strides, it->box, it->steps, it->interleave, it->swizzle, {},
                                  it->fill);
  };
  const auto columns = [](Map* it) {
    return cuTensorMapEncodeIm2col(reinterpret_cast<CUtensorMap*>(it->made), it->type, it->rank, it->data,
                                   it->sizes, it->strides, it->corner, it->corner, it->channels, it->pixels,
                                   it->steps, it->interleave, it->swizzle, {}, it->fill);
  };
  constexpr auto kNan = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  REFUSED(map_type, tiled(WITH(map, it.type = static_cast<CUtensorMapDataType>(40))));
  REFUSED(map_rank, tiled(WITH(map, it.rank = 6)));
  REFUSED(map_misaligned, tiled(WITH(map, it.data += 8)));
  REFUSED(map_empty, tiled(WITH(map, it.sizes[1] = 0)));
  REFUSED(map_too_large, tiled(WITH(map, it.sizes[1] = 5'000'000'000)));
  REFUSED(map_stride, tiled(WITH(map, it.strides[0] = 1026)));
  REFUSED(map_huge_stride, tiled(WITH(map, it.strides[0] = 1ULL << 40)));
  REFUSED(map_box, tiled(WITH(map, it.box[1] = 300)));
  REFUSED(map_huge_box, tiled(WITH(map, it.box[0] = it.box[1] = 256, it.rank = 3, it.box[2] = 2)));
  REFUSED(map_box_row, tiled(WITH(map, it.box[0] = 12)));
  REFUSED(map_step, tiled(WITH(map, it.steps[1] = 9)));
  REFUSED(map_first_step, tiled(WITH(map, it.steps[0] = 0)));
  REFUSED(map_swizzle, tiled(WITH(map, it.swizzle = CU_TENSOR_MAP_SWIZZLE_64B)));
  REFUSED(map_newer_swizzle, tiled(WITH(map, it.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B)));
  REFUSED(map_newer_type, tiled(WITH(map, it.type = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B)));
  REFUSED(map_interleaved_rank, tiled(WITH(map, it.interleave = CU_TENSOR_MAP_INTERLEAVE_16B)));
  REFUSED(map_fill, tiled(WITH(map, it.type = CU_TENSOR_MAP_DATA_TYPE_UINT16, it.fill = kNan)));
  REFUSED(columns_rank, columns(&map));
  map.rank = 3;
  REFUSED(columns_channels, columns(WITH(map, it.channels = 512)));
  REFUSED(columns_pixels, columns(WITH(map, it.pixels = 2000)));
  REFUSED(columns_corner, columns(WITH(map, it.corner[0] = -40000)));
}
