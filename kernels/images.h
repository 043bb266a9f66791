// The compiled kernels, as the driver's cuModuleLoadData takes them.
#pragma once

#include <array>

extern "C" const char cudatrace_validation_fatbin[], cudatrace_validation_ptx[];
extern "C" const char cudatrace_tensor_fatbin[], cudatrace_tensor_ptx[];
extern "C" const char cudatrace_faults_fatbin[], cudatrace_faults_ptx[];

namespace cudatrace::kernels {

// One source file, in two forms.
struct Image {
  const char* machine_code;  // for each of kMachineCodeTargets, and no PTX to fall back on
  const char* ptx;           // for any driver since CUDA 10.0
};

constexpr Image kValidation = {cudatrace_validation_fatbin, cudatrace_validation_ptx};
constexpr Image kTensor = {cudatrace_tensor_fatbin, cudatrace_tensor_ptx};
constexpr Image kFaults = {cudatrace_faults_fatbin, cudatrace_faults_ptx};

// 75 stands for sm_75.
inline constexpr std::array kMachineCodeTargets = {CUDATRACE_KERNEL_TARGETS};

}  // namespace cudatrace::kernels
