#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bpfsamp::binary {

// A table that stays in its file and is read piece by piece, so that it takes no memory.
// Borrows the descriptor. Positions count from the start of the range.
class FileRange {
 public:
  FileRange() = default;
  FileRange(int fd, uint64_t offset, uint64_t size) : fd_(fd), offset_(offset), size_(size) {}

  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] FileRange from(uint64_t position, uint64_t max_size = UINT64_MAX) const;

  // False unless all of it could be read.
  [[nodiscard]] bool read(uint64_t position, void* buffer, size_t size) const;
  // Fewer bytes where the range or the file ends.
  [[nodiscard]] std::string bytes(uint64_t position, size_t max_size) const;
  // Up to a zero byte, and no longer than kMaxTextBytes.
  [[nodiscard]] std::string text(uint64_t position) const;

  template <typename T>
  [[nodiscard]] std::optional<T> get(uint64_t position) const {
    T value;
    if (!read(position, &value, sizeof value)) return std::nullopt;
    return value;
  }

  // Visits the range as an array. False if the file ends first.
  template <typename T, typename Visit>
  bool for_each(Visit visit) const {
    constexpr uint64_t kPiece = (uint64_t{64} << 10) / sizeof(T);
    const uint64_t count = size_ / sizeof(T);
    std::vector<T> piece;
    for (uint64_t first = 0; first < count; first += kPiece) {
      piece.resize(std::min(kPiece, count - first));
      if (!read(first * sizeof(T), piece.data(), piece.size() * sizeof(T))) return false;
      for (const T& item : piece) visit(item);
    }
    return true;
  }

  static constexpr size_t kMaxTextBytes = 8192;

 private:
  int fd_ = -1;
  uint64_t offset_ = 0;
  uint64_t size_ = 0;
};

}  // namespace bpfsamp::binary
