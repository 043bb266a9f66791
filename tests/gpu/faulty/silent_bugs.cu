// Bugs that do not fault without the guard. The argument chooses one.
#include <string>

__global__ void move(int* out, const int* in) { *out = *in; }

static int* ints(int count) {
  int* data = nullptr;
  cudaMallocAsync(&data, count * sizeof(int), nullptr);  // MADE
  return data;
}

int main(int /*count*/, char** words) {
  const std::string bug = words[1];
  int* even = ints(1024);
  int* odd = ints(1000);
  move<<<1, 1>>>(odd, even);
  if (bug == "read") move<<<1, 1>>>(odd, even + 1024);   // READ
  if (bug == "slack") move<<<1, 1>>>(odd + 1000, even);  // SLACK
  cudaFreeAsync(even, nullptr);
  if (bug == "stale") move<<<1, 1>>>(odd, even);  // STALE
  cudaDeviceSynchronize();
}
