#include "evidence/device_code.h"

#include <deque>
#include <fstream>
#include <random>

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "driver/driver.h"
#include "evidence/kernel_cubin.h"
#include "evidence/overhearing.h"
#include "image/line_table.h"
#include "image/sass.h"
#include "machine/image_facts.h"

namespace cudatrace::evidence {
namespace {

using enum explain::Holds;
using image::CubinCode;
using testing::ElementsAre;

std::string image_path(const std::string& name) { return IMAGES "/" + name; }

std::string bytes_of(const std::string& name) {
  std::ifstream file(image_path(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

int line_of(const std::string& mark) {
  std::ifstream file(SHAPES);
  int number = 1;
  for (std::string line; std::getline(file, line) && !line.ends_with("// " + mark);) ++number;
  return number;
}

auto at(const char* function, const std::string& mark) {
  return testing::AllOf(testing::Field(&Frame::function, testing::HasSubstr(function)),
                        testing::Field(&Frame::file, SHAPES), testing::Field(&Frame::line, line_of(mark)));
}

// A simulated GPU, into whose memory the tests load machine code themselves.
class DeviceCode : public testing::TestWithParam<const char*> {
 protected:
  static void SetUpTestSuite() {
    driver::attach(dlopen(SIM_DRIVER, RTLD_LAZY));
    overhear_driver();
    CUcontext context = nullptr;
    ASSERT_EQ(CT_DRIVER(cuInit)(0), CUDA_SUCCESS);
    ASSERT_EQ(CT_DRIVER(cuCtxCreate)(&context, nullptr, 0, 0), CUDA_SUCCESS);
  }

  const state::Kernel* kernel(const std::string& file, const char* name) {
    const auto module = std::make_shared<state::Module>(state::Module{.path = image_path(file)});
    return &kernels_.emplace_back(state::Kernel{.mangled_name = name, .module = module});
  }

  // Returns the address of the last store in the section that holds a function.
  static std::uint64_t load(const std::string& bytes, std::string_view part_of_name) {
    const CubinCode cubin = CubinCode::parse(bytes).value();
    std::uint32_t function = 1;
    while (cubin.symbol(function).type != STT_FUNC ||
           cubin.symbol(function).name.find(part_of_name) == std::string_view::npos)
      ++function;
    std::string code(cubin.code_of(function));
    for (const auto& each : cubin.relocations_of(cubin.symbol(function).section))
      code[each.offset + 4] ^= 0x55;
    CUdeviceptr memory = 0;
    CT_DRIVER(cuMemAlloc)(&memory, code.size() + 512);
    CT_DRIVER(cuMemcpyHtoD)(memory + 256, code.data(), code.size());
    std::size_t store = 0;
    for (std::size_t offset = 0; offset < code.size(); offset += image::kInstructionBytes) {
      const auto access = image::Instruction(code.substr(offset), cubin.capability()).access();
      if (access && access->writes && access->space != image::Space::local) store = offset;
    }
    return memory + 256 + store;
  }

  std::vector<explain::CodePlace> place(std::uint64_t instruction, const std::string& file,
                                        std::initializer_list<const char*> names) {
    std::vector<const state::Kernel*> candidates;
    for (const char* name : names) candidates.push_back(name != nullptr ? kernel(file, name) : nullptr);
    GpuMemory memory;
    return place_instruction(instruction, memory, candidates, 0);
  }

  static std::vector<explain::Holds> verdicts(const std::vector<explain::CodePlace>& places) {
    std::vector<explain::Holds> found;
    found.reserve(places.size());
    for (const auto& each : places) found.push_back(each.holds);
    return found;
  }

 private:
  std::deque<state::Kernel> kernels_;
};

INSTANTIATE_TEST_SUITE_P(Builds, DeviceCode,
                         testing::Values("sm_80.cubin", "sm_90.cubin", "sm_120.cubin", "linked.cubin"));

TEST_P(DeviceCode, InlinedCallsAreFrames) {
  const auto places = place(load(bytes_of(GetParam()), "inlines"), GetParam(), {"inlines", "calls"});
  ASSERT_THAT(verdicts(places), ElementsAre(yes, no));
  EXPECT_EQ(places[0].function, "inlines");
  EXPECT_THAT(places[0].frames,
              ElementsAre(at("inner", "INNER"), at("outer", "OUTER"), at("inlines", "INLINES")));
}

TEST_P(DeviceCode, IdenticalCodeSinglesNobodyOut) {
  const auto places =
      place(load(bytes_of(GetParam()), "twin"), GetParam(), {"inlines", "twin", "absent", nullptr});
  EXPECT_THAT(verdicts(places), ElementsAre(yes, yes, unknown, unknown));
}

TEST_P(DeviceCode, NobodyIsRuledOutWhileTheInstructionIsNotFound) {
  EXPECT_THAT(verdicts(place(load(bytes_of(GetParam()), "has_frame"), GetParam(), {"calls"})),
              ElementsAre(unknown));
  EXPECT_THAT(verdicts(place(16, GetParam(), {"calls"})), ElementsAre(unknown));
}

TEST_P(DeviceCode, FactsComeFromTheCubin) {
  const auto facts = [&](const char* name) { return kernel_facts(*kernel(GetParam(), name), 0); };
  EXPECT_EQ(facts("static_tile").static_shared_bytes, 256);
  EXPECT_NE(facts("static_tile").uses_dynamic_shared, true);
  EXPECT_EQ(facts("dynamic_tile").static_shared_bytes, 0);
  EXPECT_EQ(facts("dynamic_tile").uses_dynamic_shared, true);
  EXPECT_NE(facts("twin").uses_dynamic_shared, true);
  EXPECT_EQ(facts("has_frame").local_bytes, 400);
  EXPECT_EQ(facts("recurses").unbounded_stack, true);
  EXPECT_EQ(facts("calls").unbounded_stack, false);
  EXPECT_EQ(facts("allocates").calls_malloc, true);
  EXPECT_EQ(facts("calls").calls_malloc, false);
  EXPECT_EQ(facts("calls").can_assert, true);
  EXPECT_EQ(facts("allocates").can_assert, false);
  EXPECT_EQ(facts("calls").has_lines, true);
  EXPECT_EQ(facts("absent").can_assert, std::nullopt);
}

TEST_F(DeviceCode, AKernelsOwnCopyOfACalleeSinglesItOut) {
  const auto places =
      place(load(bytes_of("sm_90.cubin"), "calls_too"), "sm_90.cubin", {"calls", "calls_too"});
  ASSERT_THAT(verdicts(places), ElementsAre(no, yes));
  EXPECT_THAT(places[1].frames, ElementsAre(at("callee(int*, int)", "CALLEE")));
}

TEST_F(DeviceCode, ASharedCalleeSinglesNobodyOut) {
  for (const char* file : {"linked.cubin", "debug.cubin"}) {
    const auto places =
        place(load(bytes_of(file), "_Z6calleePii"), file, {"calls", "calls_too", "allocates"});
    ASSERT_THAT(verdicts(places), ElementsAre(yes, yes, no)) << file;
    EXPECT_THAT(places[0].frames, ElementsAre(at("callee(int*, int)", "CALLEE"))) << file;
  }
}

TEST_F(DeviceCode, APackedFatbinGivesTheCubinForThisGpu) {
  const std::string cubin = programs_cubin({.path = image_path("packed.fatbin")}, 90).value();
  EXPECT_EQ(CubinCode::parse(cubin).value().capability(), 90);
  const auto places = place(load(cubin, "has_frame"), "packed.fatbin", {"has_frame", "twin"});
  ASSERT_THAT(verdicts(places), ElementsAre(yes, no));
  EXPECT_TRUE(places[0].frames.empty());
  EXPECT_EQ(kernel_facts(*kernel("packed.fatbin", "twin"), 0).has_lines, false);
}

TEST_F(DeviceCode, AKernelKeepsItsNameHoweverOftenItIsLoaded) {
  const std::string cubin = bytes_of("sm_90.cubin");
  std::set<const state::Kernel*> records;
  const auto facts = std::make_shared<machine::ImageFacts>();
  constexpr int kLoads = 30'000;
  for (int load = 0; load < kLoads; ++load) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CT_DRIVER(cuModuleLoadData)(&module, cubin.data());
    CT_DRIVER(cuModuleGetFunction)(&function, module, "twin");
    // Code that was made at run time, where each load may be other code.
    state::add_module(module, std::make_shared<state::Module>(state::Module{.early_facts = facts}), nullptr);
    state::add_function(function, state::HandleKind::function, module, "twin");
    const state::Kernel* learnt = state::kernel_of(function);
    ASSERT_EQ(learnt->name, "twin");
    ASSERT_EQ(state::last_handle_of(*learnt), function);
    records.insert(learnt);
    state::remove_module(module);
    CT_DRIVER(cuModuleUnload)(module);
  }
  EXPECT_GT(records.size(), 1000);
  EXPECT_LT(records.size(), kLoads / 2);
}

TEST(DriversCubin, IsFoundFromTheNameThatAHandlePointsAt) {
  const std::string cubin = bytes_of("sm_90.cubin");
  const std::string elsewhere = "has_frame";
  const std::array<const void*, 16> handle = {reinterpret_cast<void*>(1), elsewhere.c_str(),
                                              cubin.data() + cubin.find(".text.has_frame") + 6};
  const std::string found = drivers_cubin(&handle, "has_frame").value();
  EXPECT_TRUE(cubin.starts_with(found));
  EXPECT_TRUE(CubinCode::parse(found).value().find_function("has_frame"));
  EXPECT_FALSE(drivers_cubin(&handle, "twin"));
  EXPECT_FALSE(drivers_cubin(nullptr, "twin"));
}

TEST(DamagedCubins, GiveBoundedAnswers) {
  std::mt19937 random(1);
  const std::string sound = bytes_of("sm_90.cubin");
  int parsed = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = sound;
    for (int i = 0; i < 100; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto cubin = CubinCode::parse(bytes);
    const auto kernel = cubin ? cubin->find_function(round % 2 == 0 ? "inlines" : "recurses") : std::nullopt;
    if (!kernel) continue;
    ++parsed;
    cubin->recurses(*kernel);
    cubin->uses_dynamic_shared(*kernel);
    cubin->stack_bytes(*kernel);
    EXPECT_LE(image::source_lines(*cubin, *kernel, 0x40).size(), 64);
  }
  EXPECT_GT(parsed, 50);
}

}  // namespace
}  // namespace cudatrace::evidence
