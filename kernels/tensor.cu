// The tensor-core kernels of `cudatrace doctor`, apart from the others because they need Volta or later.
#include <cuda_fp16.h>
#include <mma.h>

#include "reference.h"

using cudatrace::kernels::kMatrixDepth;
using cudatrace::kernels::kMatrixSize;
using cudatrace::kernels::kTileSize;
using cudatrace::kernels::kWarpSize;
using cudatrace::kernels::matrix_element;
namespace wmma = nvcuda::wmma;

// One thread an element.
extern "C" __global__ void write_matrices(__half* matrices) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  matrices[index] = __int2half_rn(matrix_element(index));
}

// One warp a tile of the product.
extern "C" __global__ void multiply_matrices(const __half* matrices, float* product) {
  constexpr unsigned kTilesAcross = kMatrixSize / kTileSize;
  const unsigned tile = (blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize;
  const unsigned row = tile / kTilesAcross * kTileSize;
  const unsigned column = tile % kTilesAcross * kTileSize;

  wmma::fragment<wmma::matrix_a, kTileSize, kTileSize, kTileSize, __half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, kTileSize, kTileSize, kTileSize, __half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, kTileSize, kTileSize, kTileSize, float> sum;
  wmma::fill_fragment(sum, 0.0F);
  for (unsigned depth = 0; depth < kMatrixDepth; depth += kTileSize) {
    wmma::load_matrix_sync(left, matrices + row * kMatrixDepth + depth, kMatrixDepth);
    wmma::load_matrix_sync(right, matrices + (kMatrixSize + column) * kMatrixDepth + depth, kMatrixDepth);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(product + row * kMatrixSize + column, sum, kMatrixSize, wmma::mem_row_major);
}
