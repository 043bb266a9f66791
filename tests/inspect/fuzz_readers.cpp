// A libFuzzer target for every reader of device code. docs/inspect.md says how to run it.
#include <cstdlib>

#include "image/contents.h"
#include "image/elf.h"
#include "image/scan.h"
#include "image/survey.h"

using namespace cudatrace::image;

namespace {

void read_as_device_code(Bytes bytes) {
  const BufferSource source(bytes);
  Survey survey(source);
  survey.examine_chosen({90, 13000}, 1 << 20);
  survey.examine_all();
  for (const Host& host : {Host{80, 12020}, Host{90, 13000}, Host{130, 0}}) {
    const Assessment found = survey.assess(host);
    const Judged* miss = found.nearest_miss();
    if (miss != nullptr && miss->fit.obstacle == Obstacle::damage && miss->damage().empty()) std::abort();
    for (const Judged& judged : found.unknown) {
      if (judged.fit.code == nullptr) std::abort();
    }
    target_names(found.unusable);
  }
  for (const Image& image : survey.images()) kernel_names(source, image);
}

void read_as_elf(Bytes bytes) {
  const auto elf = Elf::parse(bytes);
  if (!elf) return;
  elf->build_id();
  elf->dynamic();
  for (const std::uint32_t table : {SHT_SYMTAB, SHT_DYNSYM})
    elf->for_each_symbol(table, [](const Symbol&) {});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  read_as_device_code({data, size});
  read_as_elf({data, size});
  read_images_at(data);
  return 0;
}
