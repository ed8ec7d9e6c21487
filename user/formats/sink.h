#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "base/result.h"

namespace bpfsamp::formats {

// Where a format writes. It passes the bytes on in pieces, so that no report is whole in memory.
class Sink {
 public:
  using Drain = std::function<Status(std::string_view)>;

  explicit Sink(Drain drain) : drain_(std::move(drain)) {}

  Sink& operator<<(std::string_view bytes) {
    buffer_ += bytes;
    if (buffer_.size() >= kPieceSize) drain();
    return *this;
  }
  Sink& operator<<(char byte) {
    buffer_ += byte;
    if (buffer_.size() >= kPieceSize) drain();
    return *this;
  }
  template <typename... Arguments>
  void print(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    *this << fmt::format(format, std::forward<Arguments>(arguments)...);
  }

  [[nodiscard]] uint64_t size() const { return drained_ + buffer_.size(); }

  // Gives the first error. Nothing is written after one.
  [[nodiscard]] Status flush() {
    drain();
    return status_;
  }

 private:
  static constexpr size_t kPieceSize = size_t{64} * 1024;

  void drain() {
    if (status_ && !buffer_.empty()) status_ = drain_(buffer_);
    drained_ += buffer_.size();
    buffer_.clear();
  }

  Drain drain_;
  std::string buffer_;
  uint64_t drained_ = 0;
  Status status_;
};

// What `write(sink)` writes.
[[nodiscard]] inline std::string collect(const std::function<void(Sink&)>& write) {
  std::string bytes;
  Sink sink([&](std::string_view piece) {
    bytes += piece;
    return Status();
  });
  write(sink);
  (void)sink.flush();
  return bytes;
}

// Writes nothing the first time and its text after that.
class Separator {
 public:
  explicit Separator(std::string_view text) : text_(text) {}
  std::string_view operator()() { return std::exchange(next_, text_); }

 private:
  std::string_view text_;
  std::string_view next_;
};

}  // namespace bpfsamp::formats
