#include "machine/library_check.h"

#include "staged_machine.h"

namespace cudatrace::machine {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(CudaLibrary, IsKnownByName) {
  for (const char* name : {"libcuda.so.1", "/a/libcudart-d0da41ae.so.11.0", "libcudnn_ops.so.9", "libnccl.so",
                           "libnvJitLink.so.12"}) {
    EXPECT_TRUE(is_cuda_library(name)) << name;
  }
  for (const char* name :
       {"libcurl.so.4", "libcups.so.2", "libcudatrace.so", "libtorch_cuda.so", "/libcublas.so/x", ""}) {
    EXPECT_FALSE(is_cuda_library(name)) << name;
  }
}

class Conflicts : public StagedMachine {
 protected:
  std::vector<std::string> warnings(const std::vector<std::string>& paths) {
    std::vector<std::string> texts;
    for (const Finding& finding : find_conflicts(paths, search_)) {
      EXPECT_NE(finding.repeat_key, "");
      if (finding.severity != Severity::note) texts.push_back(local(finding.summary + " | " + finding.fix));
    }
    return texts;
  }

  std::string pip_blas_ = pip_library("cublas", "12.8.4.1", "libcublas.so.12");
  std::string pip_lt_ = pip_library("cublas", "12.8.4.1", "libcublasLt.so.12");
};

TEST_F(Conflicts, PipsCublasWithTheSystemsCublasLt) {
  const std::string lt = library("/cuda/lib64", "libcublasLt.so.12", "12.4.5.8");
  search_.library_path = root_ + "/cuda/lib64";
  EXPECT_THAT(
      warnings({pip_blas_, lt}),
      ElementsAre(AllOf(HasSubstr("libcublas 12.8.4.1 from /site-packages/nvidia/cublas/lib is running with "
                                  "libcublasLt 12.4.5.8 from /cuda/lib64"),
                        HasSubstr("remove /cuda/lib64 from LD_LIBRARY_PATH"))));
  // The right copy does not help once the wrong one has the name.
  EXPECT_EQ(warnings({lt, pip_lt_, pip_blas_}).size(), 1);
}

TEST_F(Conflicts, TheSystemsCublasWithPipsCublasLt) {
  const std::string blas = library("/cuda/lib64", "libcublas.so.12", "12.4.5.8");
  search_.library_path = root_ + "/cuda/lib64";
  EXPECT_THAT(warnings({pip_lt_, blas}), ElementsAre(HasSubstr("remove /cuda/lib64 from LD_LIBRARY_PATH")));
}

TEST_F(Conflicts, OneWarningForCudnnsManyParts) {
  EXPECT_EQ(warnings({pip_library("cudnn", "9.10.2.21", "libcudnn.so.9"),
                      library("/usr/lib", "libcudnn_graph.so.9", "9.1.0"),
                      library("/usr/lib", "libcudnn_ops.so.9", "9.1.0")})
                .size(),
            1);
}

TEST_F(Conflicts, WithoutVersionsTheShippedCopyIsTheMeasure) {
  const std::string blas = file("/app/libcublas.so.12");
  const std::string other = file("/other/libcublasLt.so.12");
  EXPECT_THAT(warnings({blas, other}), IsEmpty());
  std::filesystem::resize_file(file("/app/libcublasLt.so.12"), 9 << 20);
  std::filesystem::resize_file(other, (9 << 20) + 4096);
  EXPECT_THAT(warnings({blas, other}), IsEmpty());
  std::filesystem::resize_file(other, 5 << 20);
  EXPECT_EQ(warnings({blas, other}).size(), 1);
}

TEST_F(Conflicts, HealthyMixturesAreQuiet) {
  const std::string system_blas = library("/cuda/lib64", "libcublas.so.12", "12.4.5.8");
  const std::string system_lt = library("/cuda/lib64", "libcublasLt.so.12", "12.4.5.8");
  // Two whole sets, of one major version or of two.
  EXPECT_THAT(warnings({pip_lt_, pip_blas_, system_lt, system_blas}), IsEmpty());
  EXPECT_THAT(warnings({pip_blas_, library("/13", "libcublasLt.so.13", "13.0.0.19"), pip_lt_,
                        library("/13", "libcublas.so.13", "13.0.0.19")}),
              IsEmpty());
  // One release from two places.
  EXPECT_THAT(warnings({pip_blas_, library("/same", "libcublasLt.so.12", "12.8.4.1")}), IsEmpty());
  EXPECT_THAT(warnings({pip_library("cudnn", "9.1.0.70", "libcudnn.so.9"),
                        library("/usr/lib", "libcudnn_ops.so.9", "9.1.0")}),
              IsEmpty());
  // Several runtimes, and a wheel's private copy.
  EXPECT_THAT(
      warnings({library("/a", "libcudart.so.12", "12.1.105"), library("/b", "libcudart.so.12", "12.8.90"),
                library("/b", "libcudart.so.13", "13.0.48"), file("/x.libs/libcublasLt-b6d14a74.so.12.1.3.1"),
                pip_blas_, pip_lt_}),
      IsEmpty());
}

class LoadFailureTest : public StagedMachine {
 protected:
  std::string said(const std::string& message, Severity severity) {
    const auto finding =
        explain_load_failure(message, root_ + "/site-packages/jaxlib/plugin.so", loaded_, search_);
    if (!finding) return "nothing";
    EXPECT_EQ(finding->severity, severity);
    return local(std::string(traits_of(finding->id).name) + ": " + finding->summary + " | " + finding->fix);
  }

  std::vector<std::string> loaded_;
};

TEST_F(LoadFailureTest, NotFound) {
  const std::string message = "libcudnn.so.8: cannot open shared object file: No such file or directory";
  EXPECT_THAT(said(message, Severity::note), AllOf(HasSubstr("library-missing"), HasSubstr("nvidia-cudnn")));
  pip_library("cudnn", "9.1.0.70", "libcudnn.so.9");
  EXPECT_THAT(said(message, Severity::note),
              HasSubstr("there is only /site-packages/nvidia/cudnn/lib/libcudnn.so.9"));
  file("/usr/local/cuda-11.8/lib64/libcudnn.so.8");
  EXPECT_THAT(said(message, Severity::note), HasSubstr("add /usr/local/cuda-11.8/lib64 to LD_LIBRARY_PATH"));
}

TEST_F(LoadFailureTest, NotFoundButInTheCondaEnvironment) {
  search_.executable = file("/env/bin/python");
  file("/env/conda-meta/history");
  file("/env/lib/libcublas.so.11");
  EXPECT_THAT(said("libcublas.so.11: cannot open shared object file", Severity::note),
              HasSubstr("add /env/lib to"));
}

TEST_F(LoadFailureTest, AnOldNvJitLinkHidesPips) {
  const std::string sparse = pip_library("cusparse", "12.5.8.93", "libcusparse.so.12");
  pip_library("nvjitlink", "12.8.93", "libnvJitLink.so.12");
  library("/cuda-12.1/lib64", "libnvJitLink.so.12", "12.1.105");
  search_.library_path = root_ + "/cuda-12.1/lib64";
  for (const char* reason :
       {": undefined symbol: __nvJitLinkComplete_12_8, version libnvJitLink.so.12",
        ": symbol __nvJitLinkComplete_12_8 version libnvJitLink.so.12 not defined in file "
        "libnvJitLink.so.12 with link time reference"}) {
    EXPECT_EQ(said(sparse + reason, Severity::warning),
              "library-conflict: libcusparse.so.12 was found but failed to load, because libnvJitLink "
              "12.1.105 from "
              "/cuda-12.1/lib64 lacks __nvJitLinkComplete_12_8 | So that /site-packages/nvidia/nvjitlink/lib/"
              "libnvJitLink.so.12 is used, remove /cuda-12.1/lib64 from LD_LIBRARY_PATH.");
  }
}

TEST_F(LoadFailureTest, ACopyThatWasLoadedEarlierIsTheProvider) {
  library("/usr/lib", "libcudart.so.11.0", "11.8.89");
  loaded_ = {library("/early", "libcudart.so.11.0", "11.0.221")};
  EXPECT_THAT(said("/t/libtorch_cuda.so: undefined symbol: cudaGraphDebugDotPrint, version libcudart.so.11.0",
                   Severity::warning),
              HasSubstr("libcudart 11.0.221 from /early lacks cudaGraphDebugDotPrint"));
}

TEST_F(LoadFailureTest, OtherReasons) {
  EXPECT_THAT(said("/l/libcublas.so.12: file too short", Severity::warning), HasSubstr("damaged"));
  EXPECT_THAT(said("/lib64/libm.so.6: version `GLIBC_2.27' not found (required by /l/libcurand.so.10)",
                   Severity::warning),
              HasSubstr("Use a newer libm.so.6"));
  EXPECT_THAT(
      said("/l/libcublasLt.so.11: version `libcublasLt.so.11' not found (required by /m/libcublas.so.11)",
           Severity::warning),
      HasSubstr("libcublas.so.11 was found but failed to load, because libcublasLt from /l lacks version"));
}

TEST_F(LoadFailureTest, LeavesOtherMessagesAlone) {
  loaded_ = {"/usr/lib/libcuda.so.1", file("/app"), library("/usr/lib", "libcudart.so.12", "12.1.105")};
  EXPECT_EQ(said(root_ + "/./app: undefined symbol: cudaFutureCall, version libcudart.so.12", Severity::note),
            "nothing");
  for (const char* message :
       {"/usr/lib/libcuda.so.1: undefined symbol: cuFutureCall", "libfoo.so: cannot open shared object file",
        "/a/b.so: undefined symbol: curl_easy_init", "/a/b.so: undefined symbol: _ZN3c104cuda4initEv", "",
        ": ", "x: symbol "}) {
    EXPECT_EQ(said(message, Severity::note), "nothing") << message;
  }
}

}  // namespace
}  // namespace cudatrace::machine
