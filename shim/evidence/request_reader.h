// What the files request_*.cpp fill a request with. They reach the program's memory only through peek().
#pragma once

#include <cuda.h>

#include "base/memory.h"
#include "evidence/request.h"

struct cudaChannelFormatDesc;

namespace cudatrace::evidence {

class RequestReader {
 public:
  // The most entries of a batch or a list that are looked at.
  static constexpr std::uint64_t kMostEntries = 256;

  RequestReader(std::string_view call, std::span<const Given> arguments, int code);

  int code() const { return code_; }
  bool is(std::string_view calls) const;
  bool has(const std::string& key) const { return requests_.front().fields.contains(key); }
  // Of the call itself; 0 if it has no such field.
  std::uint64_t operator[](const std::string& key) const;

  // Element `index` behind a pointer among the arguments. If it cannot be read, that is noted as
  // "unreadable".
  template <typename T>
  std::optional<T> peek(const std::string& key, std::size_t index = 0) {
    T value;
    if (read_memory((*this)[key] + index * sizeof value, &value, sizeof value) == sizeof value) return value;
    if (index == 0) alias_address("unreadable", {key});
    return std::nullopt;
  }
  template <typename T>
  T passed(std::string_view name) const {
    for (const Given& each : arguments_) {
      if (each.name == name && each.whole != nullptr) return *static_cast<const T*>(each.whole);
    }
    return {};
  }

  explain::Field& set(const std::string& key, std::string name, std::uint64_t value);
  explain::Field& set_address(const std::string& key, std::string name, std::uint64_t address);
  explain::Field& set_address(const std::string& key, std::string name, const void* address) {
    return set_address(key, std::move(name), reinterpret_cast<std::uintptr_t>(address));
  }
  // An attribute of the current GPU, if the driver tells it.
  void set_limit(const std::string& key, std::string_view name, int attribute);
  // Gives the first of these parameters that the call has the key too.
  void alias(const std::string& key, std::initializer_list<std::string> parameters);
  void alias_address(const std::string& key, std::initializer_list<std::string> parameters);
  // What is set from here on belongs to another entry of a batch.
  void begin_entry() { requests_.push_back({requests_.front().call}); }

  explain::Request& request() { return requests_.back(); }
  std::vector<explain::Request> finish() && { return std::move(requests_); }

 private:
  std::span<const Given> arguments_;
  int code_;
  std::vector<explain::Request> requests_;
};

// request_copies.cpp
void read_linear_copy(RequestReader& in);
void read_flat_copy(RequestReader& in);
void read_box_copy(RequestReader& in);
void read_batch(RequestReader& in);
void read_box_batch(RequestReader& in);
void read_fill(RequestReader& in);

// request_textures.cpp
void read_array(RequestReader& in);
void read_texture(RequestReader& in);
void read_tensor_map(RequestReader& in);
// Adds KEY.width, .height, .depth and .element, if the array was seen to be made.
void add_array(RequestReader& in, const std::string& key, const std::string& name, const void* array);

// request_memory.cpp
void read_registration(RequestReader& in);
void read_range(RequestReader& in);
void read_pool(RequestReader& in);
void read_made_pool(RequestReader& in);
void read_access(RequestReader& in);
void read_piece(RequestReader& in);
void read_mapping(RequestReader& in);
// Adds KEY.registered if the field KEY lies in pinned memory.
void add_registered(RequestReader& in, const std::string& key);

// request_names.cpp
void read_symbol(RequestReader& in);
void read_lookup(RequestReader& in);
void read_path(RequestReader& in);
void name_variable(explain::Field& field);

}  // namespace cudatrace::evidence
