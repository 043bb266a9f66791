// The C++ workloads, served one request at a time; see contenders.py. Built with a shared cudart, and
// runs on a GPU or on the simulated driver.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <sched.h>

#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                     \
  if (const int error = (call)) {                       \
    std::fprintf(stderr, "%s gave %d\n", #call, error); \
    std::_Exit(1);                                      \
  }

__global__ void idle(float*) {}

namespace {

constexpr int kThreads = 8;
constexpr char kModule[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }\n";

using Clock = std::chrono::steady_clock;

cudaStream_t streams[kThreads];
std::vector<int> cores;  // those that the process was allowed at its start

double nanoseconds_each(Clock::time_point start, long count) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / count;
}

void pin_to(long core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

void launch_on(cudaStream_t stream, long count, float* argument = nullptr) {
  for (long i = 0; i < count; ++i) idle<<<1, 32, 0, stream>>>(argument);
}

double settle(long core) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int candidate = CPU_SETSIZE - 1; candidate >= 0; --candidate) {
    if (CPU_ISSET(candidate, &allowed)) cores.push_back(candidate);
  }
  for (cudaStream_t& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  pin_to(core);
  return 0;
}

double get_device(long count) {
  int device = 0;
  const auto start = Clock::now();
  for (long i = 0; i < count; ++i) cudaGetDevice(&device);
  return nanoseconds_each(start, count);
}

// An empty product, so that all the arguments are passed and nothing is launched.
double library_call(long count) {
  using Multiply = int(void*, int, int, int, int, int, float*, float*, int, float*, int, float*, float*, int);
  static void* library = dlopen("libcublas.so.13", RTLD_NOW);
  CHECK(library == nullptr);
  static void* handle = nullptr;
  if (handle == nullptr) CHECK(reinterpret_cast<int (*)(void**)>(dlsym(library, "cublasCreate_v2"))(&handle));
  const auto multiply = reinterpret_cast<Multiply*>(dlsym(library, "cublasSgemm_v2"));
  float one = 1;
  const auto start = Clock::now();
  for (long i = 0; i < count; ++i)
    CHECK(multiply(handle, 0, 0, 0, 0, 0, &one, nullptr, 1, nullptr, 1, &one, nullptr, 1));
  return nanoseconds_each(start, count);
}

double launch(long count) {
  launch_on(streams[0], 1);  // the GPU switches to this process before the clock starts
  CHECK(cudaStreamSynchronize(streams[0]));
  const auto start = Clock::now();
  launch_on(streams[0], count);
  CHECK(cudaStreamSynchronize(streams[0]));
  return nanoseconds_each(start, count);
}

double launch_from_threads(long count) {
  Clock::time_point start;
  std::barrier ready(kThreads, [&]() noexcept { start = Clock::now(); });
  std::vector<std::jthread> threads;
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      pin_to(cores[index % cores.size()]);
      launch_on(streams[index], 1);
      CHECK(cudaStreamSynchronize(streams[index]));
      ready.arrive_and_wait();
      launch_on(streams[index], count / kThreads);
      CHECK(cudaStreamSynchronize(streams[index]));
    });
  }
  threads.clear();
  return nanoseconds_each(start, count);
}

void use_a_graph(cudaStream_t stream, float* buffer) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  launch_on(stream, 20, buffer);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int replay = 0; replay < 5; ++replay) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
}

void use_a_module(cudaStream_t stream) {
  CUmodule module;
  CUfunction function;
  CHECK(cuModuleLoadData(&module, kModule));
  CHECK(cuModuleGetFunction(&function, module, "idle"));
  CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cuModuleUnload(module));
}

// One short-lived thread, with a stream, event, buffer, graph and module that end with it.
void visit(long launches) {
  cudaStream_t stream;
  cudaEvent_t event;
  float* buffer;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreate(&event));
  CHECK(cudaMalloc(&buffer, 4096));
  launch_on(cudaStreamPerThread, launches / 2, buffer);
  CHECK(cudaEventRecord(event, cudaStreamPerThread));
  CHECK(cudaStreamWaitEvent(stream, event));
  launch_on(stream, launches / 2, buffer);
  use_a_graph(stream, buffer);
  use_a_module(stream);
  CHECK(cudaFree(buffer));
  CHECK(cudaEventDestroy(event));
  CHECK(cudaStreamDestroy(stream));
}

double churn(long launches) {
  constexpr long kLaunchesPerVisit = 2000;
  const auto start = Clock::now();
  for (long done = 0; done < launches; done += kLaunchesPerVisit)
    std::thread(visit, kLaunchesPerVisit).join();
  return nanoseconds_each(start, launches);
}

double resident_mib(long) {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> kib;
  }
  return kib / 1024;
}

}  // namespace

int main() {
  const std::map<std::string, std::function<double(long)>> requests = {
      {"settle", settle},
      {"get_device", get_device},
      {"launch", launch},
      {"launch_from_threads", launch_from_threads},
      {"churn", churn},
      {"resident_mib", resident_mib},
      {"library_call", library_call}};
  std::string name;
  for (long number = 0; std::cin >> name >> number;) std::cout << requests.at(name)(number) << std::endl;
}
