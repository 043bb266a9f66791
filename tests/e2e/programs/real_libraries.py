"""Uses those of NVIDIA's real libraries that work without a GPU. Takes their folder and a scenario."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p


def load(name):
    return ctypes.CDLL(f"{sys.argv[1]}/{name}")


def options(*words):
    return len(words), (c_char_p * len(words))(*(word.encode() for word in words))


def compile_source(source, *words):
    nvrtc, program, size = load("libnvrtc.so.13"), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"scale.cu", 0, None, None)
    print(nvrtc.nvrtcCompileProgram(program, *options(*words)))  # COMPILED
    nvrtc.nvrtcGetProgramLogSize(program, byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    print(log.value.decode())


def bad_source():
    compile_source('__global__ void scale(float* x) {\n  int unused;\n  *x *= factor("hunter2");\n}')


def bad_option():
    compile_source("", "--gpu-architecture=sm_990")


def probed_option():
    bad_option()
    compile_source("", "--gpu-architecture=sm_90")


def other_source_compiles():
    bad_source()
    compile_source("__global__ void idle() {}")
    sys.exit(1)


def several_bad_sources():
    for name in ("first", "second", "third"):
        compile_source(f"__global__ void scale() {{ {name} = 1; }}")


def bad_link():
    linker, handle = load("libnvJitLink.so.13"), c_void_p()
    ptx = b""".version 8.0\n.target sm_90\n.address_size 64\n.extern .func missing();
              .visible .entry caller() { call missing; ret; }"""
    linker.__nvJitLinkCreate_13_0(byref(handle), *options("-arch=sm_90"))
    linker.__nvJitLinkAddData_13_0(handle, 2, ptx, c_size_t(len(ptx) + 1), b"caller")
    print(linker.__nvJitLinkComplete_13_0(handle))


def bad_tensors():
    cudnn, tensor, weights, convolution = load("libcudnn.so.9"), c_void_p(), c_void_p(), c_void_p()
    cudnn.cudnnCreateTensorDescriptor(byref(tensor))
    cudnn.cudnnCreateFilterDescriptor(byref(weights))
    cudnn.cudnnCreateConvolutionDescriptor(byref(convolution))
    cudnn.cudnnSetTensor4dDescriptor(tensor, 0, 0, 1, 3, 8, 8)
    cudnn.cudnnSetFilter4dDescriptor(weights, 0, 0, 16, 4, 3, 3)
    cudnn.cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, 0, 0)
    sizes = (byref(c_int()) for _ in range(4))
    print(cudnn.cudnnGetConvolution2dForwardOutputDim(convolution, tensor, weights, *sizes))
    message = ctypes.create_string_buffer(500)
    cudnn.cudnnGetLastErrorString(message, c_size_t(len(message)))
    print(message.value.decode())


def bad_dense_matrix():
    sizes, by_rows = map(c_int64, (4, 16, 4)), 2
    print(load("libcusparse.so.12").cusparseCreateDnMat(byref(c_void_p()), *sizes, c_void_p(256), 0, by_rows))


globals()[sys.argv[2]]()
