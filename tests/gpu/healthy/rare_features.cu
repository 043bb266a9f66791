// Features whose meaning markers and cloned graphs could change.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <cuda.h>

#define CHECK(call)                                     \
  if (const int error = (call)) {                       \
    std::fprintf(stderr, "%s gave %d\n", #call, error); \
    std::exit(1);                                       \
  }

__managed__ int total;

__global__ void add(int amount) { total += amount; }

__global__ void set_amount(cudaGraphDeviceNode_t node, int amount) {
  cudaGraphKernelNodeSetParam(node, 0, amount);
}

void query_after_copy() {
  int* source;
  int copy = 0, busy = 0;
  CHECK(cudaMalloc(&source, sizeof copy));
  for (int round = 0; round < 1000; ++round) {
    CHECK(cudaMemcpy(&copy, source, sizeof copy, cudaMemcpyDeviceToHost));
    busy += cudaStreamQuery(nullptr) != cudaSuccess;
  }
  std::printf("busy after a copy: %d\n", busy);
}

void use_green_context() {
  CUdevResource whole, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUstream stream;
  unsigned groups = 1;
  CHECK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(&part, &groups, &whole, nullptr, 0, 8));
  CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  for (int launch = 0; launch < 200; ++launch) add<<<1, 1, 0, stream>>>(1);
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuStreamDestroy(stream));
  CHECK(cuGreenCtxDestroy(green));
  std::printf("after a green context: %d\n", total);
}

cudaGraph_t capture_add(cudaStream_t stream, cudaLaunchAttribute* attribute) {
  const cudaLaunchConfig_t config{1, 1, 0, stream, attribute, attribute != nullptr};
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaLaunchKernelEx(&config, add, 1));
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void edit_node_from_device(cudaStream_t stream) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeDeviceUpdatableKernelNode};
  attribute.val.deviceUpdatableKernelNode = {1, nullptr};
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, capture_add(stream, &attribute)));
  CHECK(cudaGraphUpload(executable, stream));
  set_amount<<<1, 1, 0, stream>>>(attribute.val.deviceUpdatableKernelNode.devNode, 1000);
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  std::printf("after an edit from the device: %d\n", total);
}

void release_user_object(cudaStream_t stream) {
  static std::atomic<bool> released = false;
  cudaGraph_t first = capture_add(stream, nullptr);
  cudaUserObject_t object;
  cudaGraphExec_t executable;
  cudaGraphExecUpdateResultInfo info;
  const cudaHostFn_t release = [](void*) { released = true; };
  CHECK(cudaUserObjectCreate(&object, nullptr, release, 1, cudaUserObjectNoDestructorSync));
  CHECK(cudaGraphRetainUserObject(first, object, 1, cudaGraphUserObjectMove));
  CHECK(cudaGraphInstantiate(&executable, first));
  CHECK(cudaGraphExecUpdate(executable, capture_add(stream, nullptr), &info));
  CHECK(cudaGraphDestroy(first));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  for (int wait = 0; wait < 100 && !released; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::printf("user object released: %d\n", released.load());
}

int main() {
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  query_after_copy();
  for (int round = 0; round < 3; ++round) use_green_context();
  edit_node_from_device(stream);
  release_user_object(stream);
}
