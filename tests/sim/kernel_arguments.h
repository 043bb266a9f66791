// What the real test kernels and their simulated twins must agree on.
#pragma once

// A kernel argument with a pointer inside it.
struct Tensor {
  int rank;
  int* data;
  long size;
};

constexpr int kTileBytes = 16 * 1024;  // the static shared memory of tiled()
constexpr int kBoundedThreads = 128;   // the launch bound of bounded()
