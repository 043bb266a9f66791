// Faults in a library's kernel, told by the call that launched it.
#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::Not;

constexpr std::uint64_t kHostStack = 0x7ffe'0000'1234;

LibraryArgument pointer(const std::string& name, const Placement& where) {
  LibraryArgument argument{name, "float*", "", static_cast<std::int64_t>(where.address)};
  argument.where = where;
  return argument;
}

MadeUp scaling(const Placement& vector) {
  MadeUp fault("scal_kernel()");
  LibraryCall& call = fault.work().library.emplace(LibraryCall{.library = "cuBLAS", .name = "cublasSscal"});
  call.arguments = {pointer("alpha", {Placement::Kind::host, kHostStack}), pointer("x", vector)};
  call.device_mode = true;
  return fault;
}

TEST(LibraryFault, BlamesAScalarOnlyIfItsPageWasTouched) {
  EXPECT_THAT(scaling(inside(kMemory, 4096)).page(kHostStack / 4096 * 4096).finding(),
              says("cublasSscal", "alpha is in host memory", "Set the pointer mode"));
  EXPECT_THAT(scaling(inside(kMemory, 4096)).page(kMemory + (1ULL << 36)).finding(),
              Not(says("pointer mode")));
}

TEST(LibraryFault, NamesAFreedArray) {
  EXPECT_THAT(scaling(freed(kMemory, 4096)).page(kMemory).finding(), says("Free x only after"));
}

}  // namespace
}  // namespace cudatrace::explain
