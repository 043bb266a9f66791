#include "machine/code_check.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "base/files.h"
#include "base/package.h"
#include "base/text.h"
#include "builders.h"
#include "machine/code_problem.h"

#define EXPECT_SAYS(text, part) EXPECT_TRUE(contains(text, part)) << (text)

namespace cudatrace::testing {
namespace {

using namespace machine;

const Platform kHopper{{0, "H100", 9, 0}, 13000};
const Platform kBlackwell{{0, "RTX 5080", 12, 0}, 13000};

std::string details_of(const Finding& finding) {
  std::string text;
  for (const Detail& detail : finding.details) text += detail.label + ": " + detail.text + '\n';
  return text;
}

Finding explain(int code, const std::string& bytes, const Platform& platform,
                const std::string& caller = "/opt/app") {
  return explain_image_failure({.code = code, .image = read_image(bytes.c_str()), .caller = caller},
                               platform);
}

TEST(CheckFile, IsSilentOnWhatCanRunOrHasNoKernels) {
  const Folder folder;
  const std::string mixed = library(fatbin(cubin_entry(75)) + fatbin(cubin_entry(90)));
  EXPECT_TRUE(check_file(folder.write("a.so", mixed), kHopper).has_usable_code);
  for (const std::string& bytes :
       {library(link_stub(75)), elf_file({}), mixed.substr(0, 100), std::string("text")}) {
    const FileVerdict verdict = check_file(folder.write("b.so", bytes), kHopper);
    EXPECT_FALSE(verdict.has_device_code);
    EXPECT_FALSE(verdict.warning);
  }
  EXPECT_FALSE(check_file("/no/such/file", kHopper).warning);
}

TEST(CheckFile, GivesTheFlagsForTheUsersOwnBuild) {
  const Folder folder;
  const Finding warning =
      check_file(folder.write("app", library(fatbin(cubin_entry(75)))), kHopper).warning.value();
  EXPECT_EQ(warning.id, FindingId::arch_mismatch);
  EXPECT_EQ(warning.severity, Severity::warning);
  EXPECT_EQ(warning.summary, "app cannot run on GPU 0 (H100, sm_90): it was built for sm_75");
  EXPECT_EQ(warning.fix,
            "Rebuild app with -gencode arch=compute_90,code=sm_90 (in CMake, CMAKE_CUDA_ARCHITECTURES=90).");
}

TEST(CheckFile, SendsPytorchUsersToAnotherWheel) {
  const Folder folder;
  const std::string path =
      folder.install("torch", "2.7.1+cu126", "torch/lib/libtorch_cuda.so", library(fatbin(cubin_entry(90))));
  const Finding warning = check_file(path, kBlackwell).warning.value();
  EXPECT_SAYS(warning.summary, "libtorch_cuda.so (torch 2.7.1+cu126)");
  EXPECT_SAYS(warning.fix,
              "Install a build of torch that includes sm_120, which means one for CUDA 12.8 or newer");
}

TEST(CheckFile, OnlyNotesALibraryThatFrameworksLinkOnEveryGpu) {
  const Folder folder;
  const std::string path = folder.write("libcusparseLt.so.0", library(fatbin(cubin_entry(80))));
  EXPECT_EQ(check_file(path, {{0, "T4", 7, 5}, 13000}).warning.value().severity, Severity::note);
}

TEST(CheckFile, NamesTheGpuThatCanRunIt) {
  const Folder folder;
  const Platform mixed{{1, "V100", 7, 0}, 12040, {{0, "T4", 7, 5}}};
  const Finding warning =
      check_file(folder.write("libops.so", library(fatbin(cubin_entry(75)))), mixed).warning.value();
  EXPECT_SAYS(details_of(warning), "runs on: GPU 0 (T4, sm_75)");
  EXPECT_SAYS(warning.fix, "CMAKE_CUDA_ARCHITECTURES=\"70;75\"");
}

TEST(Advice, SuitsTheOwner) {
  const std::vector<std::string> torch{"libc10.so"};
  EXPECT_SAYS(rebuild_advice(CodeOwner::of_file("/x/_C.so", std::nullopt, torch), {{120}, {86}}, 12040),
              "CUDA 12.8 or newer and TORCH_CUDA_ARCH_LIST=\"12.0;8.6\"");
  EXPECT_SAYS(rebuild_advice(CodeOwner::of_file("/x/a.so", Package{"ops", "1"}, {}), {{90}}, 0),
              "Install a wheel of ops");
  EXPECT_SAYS(rebuild_advice(CodeOwner::of_file("/x/libcublas.so.13", std::nullopt, {}), {{61}}, 13000),
              "CUDA 12.9 or older");
  EXPECT_SAYS(rebuild_advice({.maker = Maker::nvrtc}, {{120}}, 12060),
              "Install the NVRTC of CUDA 12.8 or newer");
  EXPECT_SAYS(rebuild_advice({.maker = Maker::nvrtc}, {{90}}, 12060), "-arch=sm_90");
}

TEST(Failure, PtxTooNewNamesTheLowestDriver) {
  const Finding finding = explain(222, fatbin(cubin_entry(80) + ptx_entry(80, 8, 7)), {kHopper.gpu, 12020});
  EXPECT_EQ(finding.id, FindingId::ptx_too_new);
  EXPECT_SAYS(finding.summary, "PTX 8.7, from CUDA 12.8, but the driver (CUDA 12.2) accepts up to PTX 8.2");
  EXPECT_SAYS(finding.fix, "driver 570");
}

TEST(Failure, TheDriversAnswerSettlesAnUnknownVersion) {
  for (const int driver : {13000, 15000}) {
    const Finding finding = explain(222, ptx("19.9", "sm_75"), {kHopper.gpu, driver});
    EXPECT_EQ(finding.id, FindingId::ptx_too_new);
    EXPECT_SAYS(finding.summary, "PTX 19.9");
  }
}

TEST(Failure, InvalidPtxMayBeATargetAboveTheGpu) {
  EXPECT_EQ(explain(218, ptx("7.0", "sm_60"), {{0, "GTX 950", 5, 2}, 12000}).id, FindingId::arch_mismatch);
  EXPECT_EQ(explain(218, ptx("7.0", "sm_60"), kHopper).id, FindingId::bad_image);
}

TEST(Failure, ZstdOnAnOldDriver) {
  const Finding finding = explain(200, fatbin(cubin_entry(90, kZstd)), {kHopper.gpu, 12020});
  EXPECT_EQ(finding.id, FindingId::bad_image);
  EXPECT_SAYS(finding.summary, "zstd");
  EXPECT_SAYS(finding.fix, "driver 550");
}

TEST(Failure, TritonsPtxasIsTooNew) {
  const Finding finding = explain(200, cubin(80, kKernel, 123), {{0, "A100", 8, 0}, 11040},
                                  "/home/u/.triton/cache/A/cuda_utils.so");
  EXPECT_EQ(finding.summary,
            "the code that Triton compiled was built with CUDA 12.3, but the driver supports only CUDA 11.4");
  EXPECT_SAYS(finding.fix, "TRITON_PTXAS_PATH to the ptxas of CUDA 11.x");
}

TEST(Failure, BlamesALoadedNvrtcOnlyForCodeOfItsRelease) {
  const Folder folder;
  const std::string path = folder.install("nvidia-cuda-nvrtc-cu12", "12.6.85", "nvidia/lib/libnvrtc.so.12",
                                          read_file(EMPTY_LIBRARY));
  void* nvrtc = dlopen(path.c_str(), RTLD_NOW);
  ASSERT_NE(nvrtc, nullptr);
  const Finding finding = explain(209, cubin(90, kKernel, 126), kBlackwell);
  EXPECT_SAYS(details_of(finding), "NVRTC: libnvrtc 12.6.85");
  EXPECT_SAYS(finding.fix, "Install the NVRTC of CUDA 12.8 or newer");
  EXPECT_FALSE(contains(explain(209, cubin(90, kKernel, 124), kBlackwell).fix, "NVRTC"));
  dlclose(nvrtc);
}

TEST(Failure, SaysWhatWasPassedInsteadOfAnImage) {
  EXPECT_SAYS(explain(200, "kernel.ptx", kHopper).summary, "starts with \"kernel.ptx\"");
  EXPECT_SAYS(explain_image_failure({.code = 200, .image = read_image_file("/no/k.cubin")}, kHopper).summary,
              "k.cubin cannot be read");
}

TEST(Failure, LooksInTheFileForDamageBehindSoundHeaders) {
  const Folder folder;
  const std::string bytes = patched(fatbin(cubin_entry(90, kZstd)), kFirstPayload + 8, UINT64_MAX);
  const Finding finding = explain_image_failure(
      {.code = 200, .image = read_image(bytes.data()), .file = folder.write("app", library(bytes))}, kHopper);
  EXPECT_SAYS(finding.summary,
              "the device code of app is damaged: in the sm_90 cubin, its data does not unpack");
}

TEST(Failure, FindsTheImageOfANamedKernel) {
  const Folder folder;
  const std::string path =
      folder.write("libops.so", library(fatbin(cubin_entry(120, 0, "a")) + fatbin(cubin_entry(100, 0, "b")) +
                                        fatbin(cubin_entry(90, kSpecific))));
  const Finding finding =
      explain_image_failure({.code = 209, .file = path, .kernel = "fill(float*)"}, kBlackwell);
  EXPECT_EQ(finding.summary,
            "fill in libops.so cannot run on GPU 0 (RTX 5080, sm_120): it was built for sm_90a");
  EXPECT_SAYS(details_of(finding), "sm_90a runs on compute capability 9.0 alone");
}

TEST(Failure, BlamesNoFileWithoutEvidence) {
  for (const int code : {0, 98, 200, 209, 218, 221, 222, 223, 300}) {
    const Finding finding = explain_image_failure({.code = code}, kHopper);
    EXPECT_SAYS(finding.summary, "some device code of this process");
    EXPECT_TRUE(finding.fix.ends_with('.'));
  }
}

TEST(Failure, CutlassWithoutTheSuffix) {
  const auto hint = [](std::uint64_t flags, const std::string& kernel) {
    return explain_missing_suffix(
        {.image = read_image(fatbin(cubin_entry(90, flags)).data()), .file = "/opt/app", .kernel = kernel},
        kHopper);
  };
  const std::string gemm = "void cutlass::device_kernel<cutlass::gemm::MainloopSm90TmaGmma>(Params)";
  EXPECT_SAYS(hint(0, gemm).value().fix, "code=sm_90a");
  EXPECT_FALSE(hint(kSpecific, gemm));
  EXPECT_FALSE(hint(0, "void cutlass::Kernel<cutlass::arch::Sm80>(Params)"));
}

TEST(Package, IsTheOneWhoseRecordListsTheFile) {
  const Folder folder;
  folder.install("nvidia_cublas", "13.0", "nvidia/cu13/lib/libcublas.so.13", "");
  const std::string path = folder.install("other_name", "2.0", "nvidia/cu13/lib/libcublas.so", "");
  EXPECT_EQ(owning_package(path).value().name, "other_name");
  EXPECT_EQ(owning_package(path.substr(0, path.rfind('/')) + "/../lib/libcublas.so.13").value().version,
            "13.0");
  EXPECT_FALSE(owning_package(folder.write("site-packages/nvidia/stray.so", "")));
}

TEST(Package, MayBeBuiltInPlace) {
  const Folder folder;
  folder.write("raster.egg-info/PKG-INFO", "Name: raster\nVersion: 0.0.0\n\nName: in the description\n");
  folder.write("raster.egg-info/top_level.txt", "raster\n");
  EXPECT_EQ(owning_package(folder.write("raster/_C.so", "")).value().name, "raster");
  EXPECT_FALSE(owning_package(folder.write("build/app", "")));
}

}  // namespace
}  // namespace cudatrace::testing
