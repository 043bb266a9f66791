// The real stubs and dispatcher, in front of functions that stand for a library.
#include "interpose/dispatch.h"

#include <gmock/gmock.h>

#include "interpose/decode.h"
#include "interpose/hook.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> seen;

void note(Call& call) {
  seen.push_back(std::string(call.entry.base) + (call.outermost ? "" : std::string(" in ") + name_of(call)));
}
constexpr Hook kNoting{.before = note};

// Gives the stub through which a program would reach `function`.
template <typename Function>
Function* intercept(const char* name, Function* function, const Hook& hook = kNoting) {
  const Entry& entry = *find_entry(name);
  set_hook(entry, hook);
  seen.clear();
  return reinterpret_cast<Function*>(stub_for(entry, reinterpret_cast<void*>(function)));
}

std::vector<double> received;

template <typename... Arguments>
int receive(Arguments... arguments) {
  received = {static_cast<double>(arguments)...};
  return 0;
}

template <long... kWords, long... kFloats>
void call_wide(const Hook& hook, std::integer_sequence<long, kWords...> /*words*/,
               std::integer_sequence<long, kFloats...> /*floats*/) {
  auto* stub = intercept("cublasWide", &receive<decltype(kWords)..., decltype(kFloats + 0.5)..., long>, hook);
  EXPECT_EQ(stub(kWords..., (kFloats + 0.5)..., 99), 0);
  EXPECT_THAT(received, ElementsAre(kWords..., (kFloats + 0.5)..., 99));
}

TEST(Dispatch, AStubTakesAnyNumberOfArguments) {
  static constexpr Hook kDecoding{.after = [](Call& call) {
    for (const Detail& each : decode_arguments(call)) seen.push_back(each.text);
  }};
  call_wide(kDecoding, std::make_integer_sequence<long, 23>(), std::make_integer_sequence<long, 9>());
  ASSERT_EQ(seen.size(), 24);
  EXPECT_EQ(seen[22], "22");
  EXPECT_EQ(seen[23], "99");
}

int (*library_stub)(int);
int (*runtime_stub)();
int (*driver_stub)();

int library_function(int depth) { return depth > 0 ? library_stub(depth - 1) + runtime_stub() : 0; }
int runtime_function() { return driver_stub(); }
// As if a callback used CUDA.
int driver_function() { return library_stub(0); }

TEST(Dispatch, CallsNestToAnyDepth) {
  constexpr int kDepth = 100;
  library_stub = intercept("cublasNested", library_function);
  runtime_stub = intercept("cudaProfilerStop", runtime_function);
  driver_stub = intercept("cuProfilerStop", driver_function);
  const std::uint64_t calls = state::total_calls();
  EXPECT_EQ(library_stub(kDepth), 0);

  std::vector<std::string> expected = {"cublasNested"};
  expected.insert(expected.end(), kDepth, "cublasNested in cublasNested");
  for (int i = 0; i < kDepth; ++i)
    expected.insert(expected.end(), {"cudaProfilerStop in cublasNested", "cuProfilerStop in cublasNested"});
  EXPECT_EQ(seen, expected);
  EXPECT_EQ(state::total_calls(), calls + 1);
  EXPECT_FALSE(inside_call());
}

TEST(Dispatch, AnExceptionLeavesNoCallOpen) {
  auto* stub = intercept(
      "cublasThrowing", +[]() -> int { throw std::runtime_error("from a callback"); });
  for (int i = 0; i < 2; ++i) EXPECT_THROW(stub(), std::runtime_error);
  EXPECT_THAT(seen, ElementsAre("cublasThrowing", "cublasThrowing"));
  library_stub = intercept("cublasNested", library_function);
  library_stub(0);
  EXPECT_THAT(seen, ElementsAre("cublasNested"));
}

TEST(Dispatch, AHookMayAnswer) {
  static constexpr Hook kAnswering{
      .before = [](Call& call) { call.answer(7); }, .after = note, .flags = Hook::kPlumbing};
  auto* stub = intercept(
      "cublasAnswered", +[](int) { return seen.emplace_back("real"), 0; }, kAnswering);
  EXPECT_EQ(stub(0), 7);
  EXPECT_THAT(seen, ElementsAre("cublasAnswered"));
}

TEST(Dispatch, ALibrarysStatusIsNoCudaError) {
  auto* stub = intercept(
      "cublasFailing", +[](int status) { return status; });
  for (const int status : {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_NOT_READY, CUDA_ERROR_ILLEGAL_ADDRESS}) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(stub(status), status);
    shielded([] { diagnose::settle(0); });
    const std::string said = testing::internal::GetCapturedStderr();
    EXPECT_THAT(said, HasSubstr("cuBLAS status " + std::to_string(status)));
    EXPECT_THAT(said, Not(testing::ContainsRegex("out-of-memory|gpu-fault")));
  }
}

}  // namespace
}  // namespace cudatrace::interpose
