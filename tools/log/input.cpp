#include "log/input.h"

#include <algorithm>

#include <zlib.h>

namespace cudatrace::tools {
namespace {

constexpr std::size_t kPiece = 32 << 10;

}  // namespace

Input::Input(const std::string& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {}

bool Input::read_more(std::size_t count) {
  if (!file_ || is_damaged_) return false;
  buffer_.erase(0, start_);
  marked_ -= std::min(marked_, start_);
  start_ = 0;
  const std::size_t had = buffer_.size();
  buffer_.resize(had + count);
  const int got = gzread(file_.get(), &buffer_[had], count);
  buffer_.resize(had + std::max(got, 0));
  int error = Z_OK;
  if (got <= 0) gzerror(file_.get(), &error);
  is_damaged_ = error != Z_OK;
  return got > 0;
}

bool Input::read_start(void* into, std::size_t count) {
  return file_ && gzfread(into, count, 1, file_.get()) == 1;
}

std::string_view Input::peek(std::size_t count) {
  if (const std::size_t have = buffer_.size() - start_; have < count) read_more(count - have);
  return std::string_view(buffer_).substr(start_, count);
}

void Input::skip(std::size_t count) { start_ += peek(count).size(); }

void Input::mark_line_ends() {
  for (const char end : {'\r', '\0'}) {
    const std::size_t first = std::min(buffer_.find(end, marked_), buffer_.size());
    std::replace(&buffer_[first], &buffer_[buffer_.size()], end, '\n');
  }
  marked_ = buffer_.size();
}

std::optional<std::string_view> Input::line(std::size_t longest) {
  std::size_t length = 0;
  do {
    mark_line_ends();
    start_ = std::min(buffer_.find_first_not_of('\n', start_), buffer_.size());
    const std::size_t end = buffer_.find('\n', start_ + length);
    is_mid_line_ = end == std::string::npos;
    length = std::min(end, buffer_.size()) - start_;
    is_damaged_ |= length > longest;
  } while (is_mid_line_ && read_more(kPiece));
  start_ += length;
  if (length == 0 || length > longest) return std::nullopt;
  return std::string_view(buffer_).substr(start_ - length, length);
}

}  // namespace cudatrace::tools
