#include "image/line_table.h"

#include <algorithm>
#include <filesystem>

namespace cudatrace::image {
namespace {

constexpr std::size_t kDeepestInlining = 64;

// Reads DWARF's encodings. Past the end, everything is zero.
class Cursor {
 public:
  Cursor(Bytes bytes, std::uint64_t offset) : bytes_(bytes), offset_(offset) {}

  bool more() const { return offset_ < bytes_.size(); }
  std::uint64_t offset() const { return offset_; }
  void skip(std::uint64_t count) { offset_ += std::min<std::uint64_t>(count, bytes_.size()); }

  template <typename T>
  T take() {
    offset_ += sizeof(T);
    return value_at<T>(bytes_, offset_ - sizeof(T)).value_or(0);
  }

  std::string_view text() {
    const std::string_view text = string_at(bytes_, offset_);
    offset_ += text.size() + 1;
    return text;
  }

  // A signed number comes in two's complement.
  std::uint64_t number(bool is_signed = false) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64;) {
      const auto byte = take<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80) != 0) continue;
      return is_signed && (byte & 0x40) != 0 && shift < 64 ? value | ~std::uint64_t{0} << shift : value;
    }
    return value;
  }

 private:
  Bytes bytes_;
  std::uint64_t offset_;
};

// The header of one source file's table.
struct Unit {
  std::uint64_t program = 0;  // offsets in the section
  std::uint64_t end = 0;
  std::uint8_t address_step = 0;
  std::int8_t line_base = 0;
  std::uint8_t line_range = 0;  // 0 if the unit cannot be read
  std::uint8_t first_special = 0;
  Bytes operand_counts;
  std::vector<std::string_view> folders{1};
  std::vector<std::pair<std::string_view, std::uint64_t>> files{1};  // with the folder's number
  std::uint64_t names_field = 0;  // where the header says at what offset in .debug_str its names start

  std::string path(std::uint64_t file) const {
    if (file >= files.size()) return {};
    const auto& [name, folder] = files[file];
    return (std::filesystem::path(folder < folders.size() ? folders[folder] : "") / name).lexically_normal();
  }
};

struct Row {
  std::uint64_t address = 0;
  std::uint64_t file = 1;
  std::uint64_t line = 1;
  std::uint64_t inlined_at = 0;  // the number of an earlier row of the function, from 1
  std::uint64_t name = 0;
};

Unit read_unit(Bytes section, std::uint64_t offset) {
  Cursor cursor(section, offset);
  Unit unit;
  unit.end = cursor.take<std::uint32_t>();
  unit.end += cursor.offset();
  const auto version = cursor.take<std::uint16_t>();
  if (version < 2 || version > 4) return unit;
  unit.program = cursor.take<std::uint32_t>();
  unit.program += cursor.offset();
  cursor = Cursor(section.substr(0, std::min(unit.program, unit.end)), cursor.offset());
  unit.address_step = cursor.take<std::uint8_t>();
  cursor.skip(version == 4 ? 2 : 1);
  unit.line_base = cursor.take<std::int8_t>();
  unit.line_range = cursor.take<std::uint8_t>();
  unit.first_special = cursor.take<std::uint8_t>();
  unit.operand_counts = slice(section, cursor.offset(), unit.first_special - 1);
  cursor.skip(unit.operand_counts.size());
  for (auto folder = cursor.text(); !folder.empty(); folder = cursor.text()) unit.folders.push_back(folder);
  for (auto name = cursor.text(); !name.empty(); name = cursor.text()) {
    unit.files.emplace_back(name, cursor.number());
    cursor.number();  // its time and size
    cursor.number();
  }
  if (cursor.more()) unit.names_field = cursor.offset();
  return unit;
}

// Runs the line programs of a cubin, to find the rows of the function that has a place in a section.
class Search {
 public:
  Search(const CubinCode& cubin, std::uint32_t section, std::uint64_t offset)
      : cubin_(cubin), lines_(cubin.elf().section(".debug_line")), section_(section), offset_(offset) {
    const Elf64_Shdr* header = cubin.elf().table().find(".debug_line");
    if (header == nullptr) return;
    for (const Relocation& each : cubin.relocations_of(header - cubin.elf().table().sections.data()))
      relocations_[each.offset] = each;
  }

  std::vector<SourceLine> run() {
    for (Unit unit; unit.end < lines_.size();) {
      unit = read_unit(lines_, unit.end);
      Cursor cursor(lines_.substr(0, unit.end), unit.program);
      while (unit.line_range != 0 && cursor.more()) {
        if (step(unit, cursor)) return frames(unit);
      }
    }
    return {};
  }

 private:
  // Returns whether the rows that cover the place are complete.
  bool step(const Unit& unit, Cursor& cursor) {
    enum Opcode { extended, copy, advance_pc, advance_line, set_file, const_add_pc = 8, fixed_advance_pc };
    const auto opcode = cursor.take<std::uint8_t>();
    if (opcode == extended) return step_extended(cursor);
    if (opcode >= unit.first_special) {
      const int special = opcode - unit.first_special;
      row_.address += special / unit.line_range * unit.address_step;
      row_.line += unit.line_base + special % unit.line_range;
      add_row();
    } else if (opcode == copy) {
      add_row();
    } else if (opcode == advance_pc) {
      row_.address += cursor.number() * unit.address_step;
    } else if (opcode == advance_line) {
      row_.line += cursor.number(true);
    } else if (opcode == set_file) {
      row_.file = cursor.number();
    } else if (opcode == const_add_pc) {
      row_.address += (255 - unit.first_special) / unit.line_range * unit.address_step;
    } else if (opcode == fixed_advance_pc) {
      row_.address += cursor.take<std::uint16_t>();
    } else {
      for (int left = value_at<std::uint8_t>(unit.operand_counts, opcode - 1).value_or(0); left > 0; --left)
        cursor.number();
    }
    return false;
  }

  bool step_extended(Cursor& cursor) {
    enum Opcode { end_sequence = 1, set_address, inlined_call = 0x90, set_function_name };
    const std::uint64_t length = cursor.number();
    Cursor operands = cursor;
    cursor.skip(length);
    const auto opcode = operands.take<std::uint8_t>();
    if (opcode == end_sequence) {
      if (!rows_.empty() && rows_.front().address <= offset_ && offset_ < row_.address) return true;
      rows_.clear();
      row_ = {};
      in_section_ = false;
    } else if (opcode == set_address) {
      const Relocation& relocation = relocations_[operands.offset()];
      in_section_ = cubin_.symbol(relocation.symbol).section == section_;
      row_.address = cubin_.symbol(relocation.symbol).address + relocation.addend;
    } else if (opcode == inlined_call) {
      row_.inlined_at = operands.number();
      row_.name = operands.number();
    } else if (opcode == set_function_name) {
      row_.name = operands.number();
    }
    return false;
  }

  void add_row() {
    if (in_section_) rows_.push_back(row_);
  }

  std::string name_of(const Unit& unit, const Row& row) const {
    if (row.inlined_at == 0 || unit.names_field == 0) return {};
    std::uint64_t start = value_at<std::uint32_t>(lines_, unit.names_field).value_or(0);
    if (const auto moved = relocations_.find(unit.names_field); moved != relocations_.end())
      start = cubin_.symbol(moved->second.symbol).address + moved->second.addend;
    return std::string(string_at(cubin_.elf().section(".debug_str"), start + row.name));
  }

  std::vector<SourceLine> frames(const Unit& unit) const {
    // Of the rows at one address, the last is the innermost.
    std::uint64_t number = 0;
    while (number < rows_.size() && rows_[number].address <= offset_) ++number;
    std::vector<SourceLine> found;
    while (number != 0 && number <= rows_.size() && found.size() < kDeepestInlining) {
      const Row& row = rows_[number - 1];
      found.push_back({name_of(unit, row), unit.path(row.file), static_cast<int>(row.line)});
      number = row.inlined_at;
    }
    return found;
  }

  const CubinCode& cubin_;
  Bytes lines_;
  std::uint32_t section_;
  std::uint64_t offset_;
  std::map<std::uint64_t, Relocation> relocations_;
  Row row_;
  bool in_section_ = false;
  std::vector<Row> rows_;
};

}  // namespace

std::vector<SourceLine> source_lines(const CubinCode& cubin, std::uint32_t function, std::uint64_t offset) {
  return Search(cubin, cubin.symbol(function).section, offset).run();
}

}  // namespace cudatrace::image
