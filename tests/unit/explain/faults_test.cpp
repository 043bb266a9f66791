#include <random>

#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::Not;

constexpr std::uint64_t kOther = kMemory + (8 << 20);

TEST(MissingSuffix, GivesBothSummaryAndFix) {
  MadeUp fault("cutlass::kernel<Sm90>()", CUDA_ERROR_LAUNCH_FAILED);
  fault.candidates[0].missing_suffix = {.summary = "it was built for sm_90", .fix = "Build for sm_90a."};
  EXPECT_THAT(fault.finding(),
              says("probably because it was built for sm_90 (error 719) | Build for sm_90a."));
}

TEST(TorchIndex, SkipsTheIgnoredLabel) {
  MadeUp fault(
      "nll_loss_forward_reduce_cuda_kernel_2d<float>(float*, float*, float*, long*, float*, bool, long, "
      "long, long, long)");
  fault.pointer({})
      .pointer({})
      .pointer({})
      .buffer<long>(kMemory, {1, -100, -1, 7, 99})
      .pointer({})
      .value(std::uint8_t{1});
  fault.value(4L).value(5L).value(5L).value(-100L).assertion("t >= 0 && t < n_classes");
  EXPECT_THAT(fault.finding(), says("label -1 is out of range for 5 classes", "ignore_index=-1"));
  EXPECT_EQ(fault.finding().details.front().text,
            "element 2 of 4 labels is -1, and 1 more is out of range; that tensor was made at app.cu:3");
}

TEST(TorchIndex, ClaimsNothingWhereTheLayoutLeadsToNoBadValue) {
  MadeUp fault("vectorized_gather_kernel<16, long>(char*, char*, long*, int, long, long)");
  fault.pointer({})
      .pointer({})
      .buffer<long>(kMemory, {1, 2})
      .value(2)
      .value(64L)
      .value(10L)
      .assertion("ind < ind_dim_size");
  EXPECT_THAT(fault.finding(), says("failed the assertion `ind < ind_dim_size`", "cannot tell which value"));
}

TEST(TorchValues, ReadsEachPrecision) {
  const auto explained = [](const std::string& type, const auto& values) {
    MadeUp fault("vectorized_elementwise_kernel<" + type + ">(int, float*, float*, float*)");
    fault.value(2).pointer(inside(kOther, 8)).buffer(kMemory, values).pointer(inside(kOther, 8));
    return fault.assertion("input_val >= zero && input_val <= one").finding();
  };
  EXPECT_THAT(explained("float", std::vector{0.5F, 7.25F}), says("of 7.25,", "logits"));
  EXPECT_THAT(explained("double", std::vector{0.5, std::nan("")}), says("of NaN,", "where that NaN arises"));
  EXPECT_THAT(explained("c10::Half", std::vector<std::uint16_t>{0x3800, 0xc100}), says("of -2.5,"));
  EXPECT_THAT(explained("c10::BFloat16", std::vector<std::uint16_t>{0x3f00, 0x4040}), says("of 3,"));
}

TEST(AssertedIndex, TellsTheLimitFromTheLength) {
  MadeUp fault("pick(int const*, int, int)");
  fault.buffer<int>(kMemory, {0, 1, 2, 40, 1, 0}).value(6).value(3).assertion("rows[i] < size");
  EXPECT_THAT(fault.finding(),
              says("probably because element 3 of argument 1 is 40, and the limit is 3 (argument 3)"));
}

TEST(AssertedIndex, ClaimsNothingWhereTwoBuffersFit) {
  MadeUp fault("pick(int const*, int const*, int)");
  fault.buffer<int>(kMemory, {0, 1, 40}).buffer<int>(kOther, {77, 1, 2}).value(5).assertion("rows[i] < size");
  EXPECT_THAT(fault.finding(), says("cannot tell which value"));
}

TEST(AssertedIndex, ReadsEachWayToWriteTheBound) {
  const auto explained = [](const std::string& text, const std::vector<int>& rows) {
    MadeUp fault("pick(int const*, unsigned int)");
    return fault.buffer(kMemory, rows).value(9U).assertion(text).finding();
  };
  const std::vector rows = {0, -1, 9, 1, 12, 2, 3, 4};
  EXPECT_THAT(explained("rows[i] < n", rows), says("element 2 of argument 1 is 9,", "below 9"));
  EXPECT_THAT(explained("(p->rows[i] <= n) && \"bad\"", rows),
              says("element 4 of argument 1 is 12,", "at most 9"));
  EXPECT_THAT(explained("n > rows[i]", rows), says("element 2 of"));
  EXPECT_THAT(explained("0 <= rows[i] && rows[i] < n", rows), says("element 1 of argument 1 is -1,"));
  EXPECT_THAT(explained("rows[i] < n", {0, -1, 2}), says("element 1 of argument 1 is -1,"));
  EXPECT_THAT(explained("rows[i] < n || spare", rows), says("cannot tell which value"));
}

TEST(AssertedIndex, ClaimsNothingWhereTheLimitMayLieInAStruct) {
  MadeUp fault("pick(int const*, int, Shape)");
  fault.buffer<int>(kMemory, {0, -2, 1}).value(18).value(std::array<long, 2>{9, 9});
  EXPECT_THAT(fault.assertion("i >= 0 && i < shape.rows").finding(), says("cannot tell which value"));
}

TEST(AssertedIndex, BlamesNoDataForAVariableThatMayHoldSomethingElse) {
  const auto explained = [](int scalar, unsigned thread) {
    MadeUp fault("pick(int const*, int)");
    fault.buffer<int>(kMemory, {0, 1, 2, 99, 4, 5}).value(scalar).assertion("k < 8");
    fault.readings.assertions[0].thread[0] = thread;
    return fault.finding();
  };
  EXPECT_THAT(explained(70, 0), says("cannot tell which value"));
  EXPECT_THAT(explained(1, 8), says("cannot tell which value"));
  EXPECT_THAT(explained(70, 3), says("element 3 of argument 1 is 99"));
  EXPECT_THAT(explained(1, 0), says("element 3 of argument 1 is 99"));
}

TEST(AssertedValue, GivesTheThreadsOwnElement) {
  MadeUp fault("check(float const*, float*)");
  fault.buffer<float>(kMemory, {-7, 1, -0.5})
      .buffer<float>(kOther, {0, 0, 0})
      .assertion("weights[threadIdx.x] > 0.0f");
  fault.readings.assertions[0].thread = {2, 0, 0};
  EXPECT_THAT(fault.finding(), says("`weights[threadIdx.x] > 0.0f`, probably",
                                    "because element 2 of argument 1 is -0.5, and must be > 0.0f"));
  fault.readings.assertions[0].thread = {1, 0, 0};
  EXPECT_THAT(fault.finding(), says("cannot tell which value"));
  EXPECT_THAT(fault.assertion("weights[2 * i] > 0").finding(), says("cannot tell which value"));
}

TEST(AssertedValue, GivesALargeIntegerExactly) {
  MadeUp fault("check(long const*)");
  fault.buffer<std::int64_t>(kMemory, {-9007199254740993}).assertion("ids[threadIdx.x] != -9007199254740993");
  EXPECT_THAT(fault.finding(), says("element 0 of argument 1 is -9007199254740993,"));
}

TEST(Misaligned, NeedsNoReadingWhereTheTypeShowsIt) {
  MadeUp fault("copy(float4 const*)", CUDA_ERROR_MISALIGNED_ADDRESS);
  fault.pointer(inside(kMemory + 4, 64));
  EXPECT_THAT(fault.finding(),
              says("probably because argument 1 is aligned to only 4 bytes, and its type needs 16"));
  fault.warp(WarpTrouble::misaligned, kMemory + 10);
  EXPECT_THAT(fault.finding(), says("address: byte 6 of argument 1 is aligned to only 2 bytes"));
}

TEST(SharedMemory, TellsNoneFromTooLittle) {
  MadeUp fault("tile()");
  fault.warp(WarpTrouble::out_of_range, 9216, MemorySpace::shared).reserved_shared_bytes = 1024;
  fault.work().code.facts = {.static_shared_bytes = 512, .uses_dynamic_shared = false};
  EXPECT_THAT(fault.finding(), says("byte 8,192 of shared memory, but it has only 512 bytes"));
  fault.work().code.facts.uses_dynamic_shared = true;
  EXPECT_THAT(fault.finding(), says("no dynamic shared memory", "<<<"));
  fault.work().shape.shared_bytes = 2048;
  EXPECT_THAT(fault.finding(), says("gave it 2,048 bytes of dynamic shared memory beside 512 static"));
}

TEST(DeviceStack, BlamesRecursionOnlyWhereThereIsSome) {
  MadeUp fault("walk()");
  fault.warp(WarpTrouble::out_of_range, 0xfff9a0, MemorySpace::local).work().code.facts.unbounded_stack =
      true;
  EXPECT_THAT(fault.finding(), says("recursion", "cudaLimitStackSize"));
  fault.work().code.facts.unbounded_stack = false;
  EXPECT_THAT(fault.finding(), says("local array"));
}

TEST(FreedMemory, IsBlamedOnlyIfTheAccessWentThere) {
  MadeUp fault("scale(float*)");
  fault.pointer(freed(kMemory, 1 << 20));
  EXPECT_THAT(fault.finding(),
              says("probably because argument 1 points into memory that was freed at app.cu:5"));
  EXPECT_THAT(fault.page(kMemory).finding(),
              says("address: argument 1 points into memory that was freed at app.cu:5"));
  EXPECT_THAT(fault.page(kOther).finding(), says("shows no cause"));
}

TEST(FreedMemory, FollowsATableOfPointers) {
  MadeUp fault("scale(float**)");
  fault.buffer<std::uint64_t>(kMemory, {kMemory, kOther}).page(kOther).address = freed(kOther, 4096);
  EXPECT_THAT(fault.finding(),
              says("the pointer stored at byte 8 behind argument 1 points into memory that was freed"));
}

TEST(OtherGpu, NamesBoth) {
  MadeUp fault("scale(float*)");
  fault.pointer(inside(kMemory, 64)).page(kMemory);
  fault.work().pointers[0].where.block.device = 1;
  fault.work().pointers[0].reachable = false;
  EXPECT_THAT(fault.finding(), says("it ran on GPU 0 but argument 1 is on GPU 1", "peer access"));
}

TEST(ReadOnly, IsSeen) {
  MadeUp fault("scale(float*)");
  fault.pointer(inside(kMemory, 4096)).page(kMemory, AccessKind::write).address = inside(kMemory, 4096);
  fault.readings.pages[0].read_only = true;
  EXPECT_THAT(fault.finding(), says("wrote to", "made at app.cu:3 may only be read"));
}

TEST(NullPointer, IsAnArgumentOrTheHeaps) {
  EXPECT_THAT(MadeUp("k(int, float*)").value(1).pointer({Placement::Kind::null}).page(0).finding(),
              says("argument 2 is null"));
  MadeUp fault("k()");
  EXPECT_THAT(fault.page(0).finding(), says("went through a null pointer"));
  fault.work().code.facts.calls_malloc = true;
  EXPECT_THAT(fault.finding(), says("device heap", "cudaLimitMallocHeapSize"));
}

TEST(NullPointer, IsNotBlamedForAnAccessElsewhere) {
  EXPECT_THAT(MadeUp("k(float*)").pointer({Placement::Kind::null}).page(kOther).finding(), Not(says("null")));
}

TEST(HostPointer, IsAnArgumentALambdasOrAVtable) {
  const Placement host{Placement::Kind::host, kOther + 64};
  MadeUp plain("k(float*)");
  plain.pointer(host).page(kOther).address = host;
  EXPECT_THAT(plain.finding(), says("address: argument 1 points to ordinary host memory"));
  MadeUp lambda("each<A::f()::{lambda(int)#1}>(A::f()::{lambda(int)#1})");
  lambda.pointer(host).page(kOther).address = host;
  lambda.work().pointers[0].offset = 0;
  EXPECT_THAT(lambda.finding(), says("probably", "[*this]"));
  MadeUp object("k(Shape*)");
  object.buffer<std::uint64_t>(kMemory, {host.address}).page(kOther).address = host;
  EXPECT_THAT(object.finding(), says("stored at byte 0 behind argument 1 points to ordinary host memory"));
  object.vtables = {host.address};
  EXPECT_THAT(object.finding(), says("virtual function", "Construct that object in a kernel"));
}

TEST(BadIndex, FindsAnyPlantedElement) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 200; ++round) {
    std::vector<long> indices(1 + random() % 500);
    for (long& each : indices) each = static_cast<long>(random() % 1000);
    const std::size_t position = random() % indices.size();
    const long bad = static_cast<long>((1L << 24) + random() % (1L << 36)) * (round % 2 == 0 ? 1 : -1);
    indices[position] = bad;
    MadeUp fault("pick(float const*, long const*)");
    fault.pointer(inside(kMemory, 4000)).buffer(kOther, indices).page(kMemory + 4 * bad);
    ASSERT_THAT(fault.finding(), says("element " + std::to_string(position) + " of argument 2 is",
                                      "a buffer of 1,000 elements",
                                      bad < 0 ? "before the start" : "past the end", "from 0 to 999"));
  }
}

TEST(BadIndex, ScalesByARowLengthAndAllowsForThreads) {
  MadeUp rows("add(float*, int const*, int)");
  rows.pointer(inside(kMemory, 4 * 96 * 10))
      .buffer<int>(kOther, {1, 5'000'000})
      .value(96)
      .page(kMemory + 5'000'000L * 96 * 4);
  EXPECT_THAT(rows.finding(), says("element 1 of argument 2 is 5,000,000", "10 384-byte rows"));
  MadeUp offset("store(float*, long)");
  offset.pointer(inside(kMemory, 64)).value(1L << 40).work().shape.grid = {1000, 1, 1};
  EXPECT_THAT(offset.page(kMemory + (4L << 40) + 100'000).finding(), says("argument 2 is 1,099,511,627,776"));
}

TEST(BadIndex, TakesNoFloatsForIndices) {
  std::mt19937 random(7);
  std::vector<float> values(100'000);
  for (float& each : values) each = std::uniform_real_distribution<float>()(random);
  MadeUp fault("untyped");
  fault.pointer(inside(kMemory, 4000))
      .buffer(kOther, values)
      .page(kMemory + 4L * read<int>(bytes_of(values), 4 * 5000));
  EXPECT_THAT(fault.finding(), says("shows no cause"));
}

TEST(WrapAround, NeedsABufferThatLarge) {
  const auto with = [](std::uint64_t bytes) {
    return MadeUp("k(float*)").pointer(inside(kMemory, bytes)).page(kMemory - (8UL << 30)).finding();
  };
  EXPECT_THAT(with(9UL << 30), says("32-bit offset wrapped around", "8 GiB before argument 1", "int64"));
  EXPECT_THAT(with(7UL << 30), says("8 GiB before the allocation behind argument 1", "shows no cause"));
}

TEST(Overrun, ComesBeforeAnIndexThatFitsByChance) {
  MadeUp fault("fill(float*, int const*)");
  fault.pointer(inside(kMemory, 4000))
      .buffer<int>(kOther, {1 << 19})
      .page(kMemory + (2 << 20), AccessKind::write);
  fault.work().shape.grid = {1 << 15, 1, 1};
  EXPECT_THAT(fault.finding(),
              says("its 1,048,576 threads run past the end of the 1,000 elements of argument 1"));
}

TEST(Unexplained, GuessesNothingFromTheErrorAlone) {
  EXPECT_THAT(MadeUp("k()", CUDA_ERROR_INVALID_ADDRESS_SPACE).finding(), Not(says("atomic")));
}

TEST(Evidence, SurvivesSerialising) {
  MadeUp fault("pick(float const*, long const*)");
  fault.pointer(inside(kMemory, 4000)).buffer<long>(kOther, {1, 1L << 34}).page(kMemory + (4L << 34));
  const std::string text = serialise(static_cast<const Fault&>(fault));
  EXPECT_EQ(serialise(parse_evidence(text)), text);
  EXPECT_EQ(explain(std::get<Fault>(parse_evidence(text))).summary, fault.finding().summary);
}

}  // namespace
}  // namespace cudatrace::explain
