// Copies and memsets of any shape have the keys width, height and depth. Each end, src or dst, has .pointer
// or .array, and some of .pitch, .rows (of one slice), .x, .y and .z. Widths count bytes unless there is a
// `unit`.
#include <driver_types.h>
#include <fmt/core.h>

#include "evidence/request_reader.h"

namespace cudatrace::evidence {
namespace {

void add_pitch_limit(RequestReader& in) {
  in.set_limit("most_pitch", "memPitch", CU_DEVICE_ATTRIBUTE_MAX_PITCH);
}

void add_extent(RequestReader& in, const std::string& name, const auto& extent) {
  in.set("width", name + ".width", extent.width);
  in.set("height", name + ".height", extent.height);
  in.set("depth", name + ".depth", extent.depth);
}

void add_position(RequestReader& in, const std::string& end, const std::string& name, const auto& position) {
  in.set(end + ".x", name + ".x", position.x);
  in.set(end + ".y", name + ".y", position.y);
  in.set(end + ".z", name + ".z", position.z);
}

void add_pitched(RequestReader& in, const std::string& end, const std::string& name,
                 const cudaPitchedPtr& pitched) {
  in.set_address(end + ".pointer", name + ".ptr", pitched.ptr);
  in.set(end + ".pitch", name + ".pitch", pitched.pitch);
  in.set(end + ".rows", name + ".ysize", pitched.ysize);
}

// The members that each of the driver's structs has for each end.
struct DriverEnd {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  std::size_t x;
  std::size_t y;
  std::size_t pitch;
};

void add_end(RequestReader& in, const std::string& end, const DriverEnd& given) {
  in.set(end + ".type", end + "MemoryType", given.type);
  in.set(end + ".x", end + "XInBytes", given.x);
  in.set(end + ".y", end + "Y", given.y);
  if (given.type == CU_MEMORYTYPE_ARRAY) return add_array(in, end + ".array", end + "Array", given.array);
  // 0 stands for tightly packed, here and for the height of a slice.
  if (given.pitch != 0) in.set(end + ".pitch", end + "Pitch", given.pitch);
  if (given.type == CU_MEMORYTYPE_HOST) {
    in.set_address(end + ".pointer", end + "Host", given.host);
  } else {
    in.set_address(end + ".pointer", end + "Device", given.device);
  }
}

void add_rows(RequestReader& in, const auto& it) {
  add_end(in, "src",
          {it.srcMemoryType, it.srcHost, it.srcDevice, it.srcArray, it.srcXInBytes, it.srcY, it.srcPitch});
  add_end(in, "dst",
          {it.dstMemoryType, it.dstHost, it.dstDevice, it.dstArray, it.dstXInBytes, it.dstY, it.dstPitch});
  in.set("width", "WidthInBytes", it.WidthInBytes);
  in.set("height", "Height", it.Height);
}

// The struct for peers differs only in members that are not read.
void read_driver_box(RequestReader& in) {
  const auto box = in.peek<CUDA_MEMCPY3D>("pcopy");
  if (!box) return;
  add_rows(in, *box);
  in.set("depth", "Depth", box->Depth);
  in.set("src.z", "srcZ", box->srcZ);
  in.set("dst.z", "dstZ", box->dstZ);
  if (box->srcHeight != 0) in.set("src.rows", "srcHeight", box->srcHeight);
  if (box->dstHeight != 0) in.set("dst.rows", "dstHeight", box->dstHeight);
}

void add_runtime_end(RequestReader& in, const std::string& end, cudaArray_t array, const cudaPos& position,
                     const cudaPitchedPtr& pitched) {
  add_position(in, end, end + "Pos", position);
  if (array != nullptr) add_array(in, end + ".array", end + "Array", array);
  if (array == nullptr || pitched.ptr != nullptr) add_pitched(in, end, end + "Ptr", pitched);
}

// Where an array takes part, widths count its elements. Their size is 0 if it is not known.
void count_in_elements(RequestReader& in) {
  const auto& fields = in.request().fields;
  for (const std::string array : {"dst.array", "src.array"}) {
    if (!fields.contains(array)) continue;
    const auto element = fields.find(array + ".element");
    in.set("unit", "the element size", element != fields.end() ? element->second.value : 0);
  }
}

void add_runtime_box(RequestReader& in, const auto& box) {
  add_runtime_end(in, "src", box.srcArray, box.srcPos, box.srcPtr);
  add_runtime_end(in, "dst", box.dstArray, box.dstPos, box.dstPtr);
  add_extent(in, "extent", box.extent);
  count_in_elements(in);
}

void add_operand(RequestReader& in, const std::string& end, const std::string& name,
                 const CUmemcpy3DOperand& operand) {
  in.set(end + ".operand", name + ".type", operand.type);
  if (operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
    add_array(in, end + ".array", name + ".op.array.array", operand.op.array.array);
    return add_position(in, end, name + ".op.array.offset", operand.op.array.offset);
  }
  in.set_address(end + ".pointer", name + ".op.ptr.ptr", operand.op.ptr.ptr);
  // 0 stands for tightly packed.
  if (operand.op.ptr.rowLength != 0)
    in.set(end + ".length", name + ".op.ptr.rowLength", operand.op.ptr.rowLength);
  if (operand.op.ptr.layerHeight != 0)
    in.set(end + ".rows", name + ".op.ptr.layerHeight", operand.op.ptr.layerHeight);
}

void read_batch_attributes(RequestReader& in) {
  std::optional<std::size_t> previous;
  for (std::size_t i = 0; i < std::min(in["numattrs"], RequestReader::kMostEntries); ++i) {
    const auto attributes = in.peek<CUmemcpyAttributes>("attrs", i);
    const auto first = in.peek<std::size_t>("attrsidxs", i);
    if (!attributes || !first) return;
    in.begin_entry();
    in.alias("copies", {"count"});
    in.set("order", fmt::format("attrs[{}].srcAccessOrder", i), attributes->srcAccessOrder);
    in.set("index", fmt::format("attrsIdxs[{}]", i), *first);
    if (previous) in.set("previous_index", fmt::format("attrsIdxs[{}]", i - 1), *previous);
    previous = first;
  }
}

}  // namespace

void read_linear_copy(RequestReader& in) {
  // The runtime's dstDevice and srcDevice are ordinals.
  in.alias_address("dst.start", {"dst", "dsthost", "dstdevice"});
  in.alias_address("src.start", {"src", "srchost", "srcdevice"});
  in.alias("bytes", {"count", "bytecount"});
  add_registered(in, "dst.start");
  add_registered(in, "src.start");
  if (!in.has("dst")) return;
  in.alias("dst.device", {"dstdevice"});
  in.alias("src.device", {"srcdevice"});
}

void read_flat_copy(RequestReader& in) {
  add_pitch_limit(in);
  if (in.has("pcopy")) {
    if (const auto rows = in.peek<CUDA_MEMCPY2D>("pcopy")) add_rows(in, *rows);
    return;
  }
  for (const std::string end : {"src", "dst"}) {
    if (const std::string pitch = end.substr(0, 1) + "pitch"; in.has(pitch)) {
      in.alias_address(end + ".pointer", {end});
      in.alias(end + ".pitch", {pitch});
    } else {
      add_array(in, end + ".array", end, reinterpret_cast<const void*>(in[end]));
      in.alias(end + ".x", {"woffset", "woffset" + end});
      in.alias(end + ".y", {"hoffset", "hoffset" + end});
    }
  }
}

void read_box_copy(RequestReader& in) {
  add_pitch_limit(in);
  if (in.has("pcopy")) return read_driver_box(in);
  if (!in.is("Memcpy3DPeer")) {
    if (const auto box = in.peek<cudaMemcpy3DParms>("p")) {
      add_runtime_box(in, *box);
      in.set("kind", "kind", box->kind);
    }
  } else if (const auto box = in.peek<cudaMemcpy3DPeerParms>("p")) {
    add_runtime_box(in, *box);
    in.set("src.device", "srcDevice", box->srcDevice);
    in.set("dst.device", "dstDevice", box->dstDevice);
  }
}

void read_batch(RequestReader& in) {
  in.alias("batch_stream", {"stream", "hstream"});
  read_batch_attributes(in);
  for (std::size_t i = 0; i < std::min(in["count"], RequestReader::kMostEntries); ++i) {
    const auto to = in.peek<std::uint64_t>("dsts", i);
    const auto from = in.peek<std::uint64_t>("srcs", i);
    const auto bytes = in.peek<std::size_t>("sizes", i);
    if (!to || !from || !bytes) return;
    in.begin_entry();
    in.set_address("dst.pointer", fmt::format("dsts[{}]", i), *to);
    in.set_address("src.pointer", fmt::format("srcs[{}]", i), *from);
    in.set("width", fmt::format("sizes[{}]", i), *bytes);
  }
}

// The runtime's struct is the driver's under other names.
void read_box_batch(RequestReader& in) {
  in.alias("batch_stream", {"stream", "hstream"});
  for (std::size_t i = 0; i < std::min(in["numops"], RequestReader::kMostEntries); ++i) {
    const auto box = in.peek<CUDA_MEMCPY3D_BATCH_OP>("oplist", i);
    if (!box) return;
    const std::string name = fmt::format("opList[{}]", i);
    in.begin_entry();
    add_operand(in, "src", name + ".src", box->src);
    add_operand(in, "dst", name + ".dst", box->dst);
    add_extent(in, name + ".extent", box->extent);
    count_in_elements(in);
    in.set("order", name + ".srcAccessOrder", box->srcAccessOrder);
  }
}

void read_fill(RequestReader& in) {
  if (in.is("Memset3D")) {
    add_pitched(in, "dst", "pitchedDevPtr", in.passed<cudaPitchedPtr>("pitchedDevPtr"));
    return add_extent(in, "extent", in.passed<cudaExtent>("extent"));
  }
  in.alias_address(in.has("height") ? "dst.pointer" : "dst.start", {"devptr", "dstdevice"});
  in.alias("dst.pitch", {"pitch", "dstpitch"});
  if (in.has("us") || in.has("ui")) in.set("unit", "the element size", in.has("us") ? 2 : 4);
}

}  // namespace cudatrace::evidence
