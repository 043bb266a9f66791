// Makes small ELF files, cubins and fatbins byte by byte, so that a test can set any field.
#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

namespace cudatrace::testing {

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
std::string patched(std::string bytes, std::size_t offset, T value) {
  return bytes.replace(offset, sizeof value, bytes_of(value));
}

inline std::string padded(std::string bytes) { return bytes.append(-bytes.size() % 8, '\0'); }

struct Section {
  std::string name;
  std::string contents;
  std::uint32_t type = SHT_PROGBITS;
  std::uint32_t link = 0;
};

// The sections are numbered from 1, and their table comes last.
inline std::string elf_file(std::vector<Section> sections, Elf64_Ehdr header = {.e_machine = EM_X86_64}) {
  sections.push_back({".shstrtab", "", SHT_STRTAB});
  std::string names(1, '\0');
  std::string body;
  std::string table = bytes_of(Elf64_Shdr{});
  for (Section& section : sections) {
    const auto name = static_cast<std::uint32_t>(names.size());
    names += section.name + '\0';
    if (&section == &sections.back()) section.contents = names;
    table += bytes_of(Elf64_Shdr{.sh_name = name,
                                 .sh_type = section.type,
                                 .sh_offset = sizeof header + body.size(),
                                 .sh_size = section.contents.size(),
                                 .sh_link = section.link});
    body += padded(section.contents);
  }
  std::memcpy(header.e_ident, ELFMAG "\2\1", 6);
  header.e_shoff = sizeof header + body.size();
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = sections.size() + 1;
  header.e_shstrndx = sections.size();
  return bytes_of(header) + body + table;
}

inline const std::string kKernel = "_Z4fillPf";  // fill(float*)

// In the layout of CUDA 12 and before. An empty name makes a link stub.
inline std::string cubin(int capability, const std::string& kernel = kKernel, unsigned toolkit = 124) {
  std::string symbols = bytes_of(Elf64_Sym{});
  if (!kernel.empty()) {
    symbols += bytes_of(Elf64_Sym{
        .st_name = 1, .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), .st_other = 0x10, .st_shndx = 1});
  }
  Elf64_Ehdr header{
      .e_machine = EM_CUDA, .e_version = toolkit, .e_flags = static_cast<Elf64_Word>(capability)};
  header.e_ident[EI_ABIVERSION] = 7;
  return elf_file({{".strtab", '\0' + kernel + '\0', SHT_STRTAB}, {".symtab", symbols, SHT_SYMTAB, 1}},
                  header);
}

inline std::string ptx(const std::string& version, const std::string& target) {
  return "// made by a test\n.version " + version + "\n.target " + target + "\n.visible .entry " + kKernel +
         "() { ret; }\n";
}

constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kSpecific = 0x100000;
constexpr std::uint64_t kFamily = 0x200000;
constexpr std::size_t kFirstEntry = 16;
constexpr std::size_t kFirstPayload = kFirstEntry + 64;

inline std::string entry(std::uint16_t kind, std::uint32_t capability, std::uint16_t major,
                         std::uint16_t minor, const std::string& code, std::uint64_t flags) {
  std::string stored = code;
  std::string header(64, '\0');
  if ((flags & (kLz4 | kZstd)) != 0) {
    stored.resize(2 * code.size() + 128);
    stored.resize((flags & kZstd) != 0
                      ? ZSTD_compress(stored.data(), stored.size(), code.data(), code.size(), 1)
                      : LZ4_compress_default(code.data(), stored.data(), code.size(), stored.size()));
    header = patched<std::uint32_t>(header, 0x10, stored.size());
    header = patched<std::uint64_t>(header, 0x38, code.size());
  }
  stored = padded(stored);
  header = patched(header, 0x00, kind);
  header = patched<std::uint32_t>(header, 0x04, header.size());
  header = patched<std::uint64_t>(header, 0x08, stored.size());
  header = patched(header, 0x18, minor);
  header = patched(header, 0x1a, major);
  header = patched(header, 0x1c, capability);
  return patched(header, 0x28, flags | 0x11) + stored;
}

inline std::string cubin_entry(int capability, std::uint64_t flags = 0, const std::string& kernel = kKernel) {
  return entry(2, capability, 1, 7, cubin(capability, kernel), flags);
}

inline std::string ptx_entry(int capability, int major, int minor, std::uint64_t flags = 0) {
  const std::string version = std::to_string(major) + '.' + std::to_string(minor);
  return entry(1, capability, major, minor, ptx(version, "sm_" + std::to_string(capability)), flags);
}

inline std::string fatbin(const std::string& entries) {
  return bytes_of(0xBA55ED50U) + bytes_of(0x00100001U) + bytes_of(entries.size()) + entries;
}

inline std::string link_stub(int capability) { return fatbin(cubin_entry(capability, 0, "")); }

inline std::string library(const std::string& fatbins, const std::string& prelinked = "") {
  return elf_file({{".nv_fatbin", fatbins}, {"__nv_relfatbin", prelinked}});
}

class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "cudatrace-test-XXXXXX") {
    path_ = mkdtemp(path_.data());
  }
  ~Folder() { std::filesystem::remove_all(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string write(const std::string& name, const std::string& contents) const {
    const std::filesystem::path file = path_ + '/' + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << contents;
    return file;
  }

  // Installs one file as pip would.
  std::string install(const std::string& package, const std::string& version, const std::string& name,
                      const std::string& contents) const {
    const std::string metadata = "site-packages/" + package + '-' + version + ".dist-info/";
    write(metadata + "METADATA",
          "Metadata-Version: 2.1\r\nName: " + package + "\r\nVersion: " + version + "\r\n");
    write(metadata + "RECORD", name + ",sha256=x,1\r\n");
    return write("site-packages/" + name, contents);
  }

 private:
  std::string path_;
};

}  // namespace cudatrace::testing
