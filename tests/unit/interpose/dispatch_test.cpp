// The real stubs and dispatcher, in front of functions that stand for CUDA's.
#include "interpose/dispatch.h"

#include <gmock/gmock.h>

#include "interpose/decode.h"
#include "interpose/hook.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {
namespace {

using testing::ElementsAre;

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
  auto* stub = intercept("cuWide", &receive<decltype(kWords)..., decltype(kFloats + 0.5)..., long>, hook);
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

int (*runtime_stub)();
int (*driver_stub)(int);

int runtime_function() { return driver_stub(1); }
// As if a callback used CUDA.
int driver_function(int depth) { return depth > 0 ? driver_stub(depth - 1) : 0; }

TEST(Dispatch, ACallInsideTheDriverPassesUnseen) {
  runtime_stub = intercept("cudaProfilerStop", runtime_function);
  driver_stub = intercept("cuProfilerStop", driver_function);
  const std::uint64_t calls = state::total_calls();
  EXPECT_EQ(runtime_stub(), 0);
  EXPECT_THAT(seen, ElementsAre("cudaProfilerStop", "cuProfilerStop in cudaProfilerStop"));
  EXPECT_EQ(state::total_calls(), calls + 1);
  EXPECT_FALSE(inside_call());
}

TEST(Dispatch, AnExceptionLeavesNoCallOpen) {
  auto* stub = intercept(
      "cuThrowing", +[]() -> int { throw std::runtime_error("from a callback"); });
  for (int i = 0; i < 2; ++i) EXPECT_THROW(stub(), std::runtime_error);
  EXPECT_THAT(seen, ElementsAre("cuThrowing", "cuThrowing"));
  driver_stub = intercept("cuProfilerStop", driver_function);
  driver_stub(0);
  EXPECT_THAT(seen, ElementsAre("cuProfilerStop"));
}

TEST(Dispatch, AHookMayAnswer) {
  static constexpr Hook kAnswering{
      .before = [](Call& call) { call.answer(7); }, .after = note, .flags = Hook::kPlumbing};
  auto* stub = intercept(
      "cuAnswered", +[](int) { return seen.emplace_back("real"), 0; }, kAnswering);
  EXPECT_EQ(stub(0), 7);
  EXPECT_THAT(seen, ElementsAre("cuAnswered"));
}

}  // namespace
}  // namespace cudatrace::interpose
