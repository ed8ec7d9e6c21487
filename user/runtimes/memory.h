#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace bpfsamp::runtimes {

// Some of a process's memory, as it was at a sample.
struct Piece {
  uint64_t address = 0;
  std::string bytes;
};

// A process's memory for the length of one question: what the kernel has copied, or else what is
// there now. It may hold anything, and change at any time.
class Memory {
 public:
  // Gives fewer bytes where the memory or the process ends.
  using Read = std::function<std::string(uint64_t address, size_t size)>;

  // Beyond this, the rest of the process counts as unreadable.
  static constexpr size_t kMaxBytesRead = size_t{256} << 20;

  // Borrows the pieces, of which the later ones win.
  Memory(std::span<const Piece> pieces, Read read) : pieces_(pieces), read_(std::move(read)) {}

  // Fewer where they cannot be read.
  [[nodiscard]] std::string bytes(uint64_t address, size_t size);
  // Up to a zero byte.
  [[nodiscard]] std::string text(uint64_t address);
  // 0 if it cannot be read.
  template <typename T>
  [[nodiscard]] T get(uint64_t address) {
    T value{};
    const std::string found = bytes(address, sizeof value);
    if (found.size() == sizeof value) std::memcpy(&value, found.data(), sizeof value);
    return value;
  }
  [[nodiscard]] uint64_t word(uint64_t address) { return get<uint64_t>(address); }
  // So that it is read anew.
  void forget(uint64_t address, size_t size);
  // Only what the kernel has copied.
  [[nodiscard]] std::string_view copied(uint64_t address) const;

 private:
  static constexpr size_t kBlock = 1024;

  [[nodiscard]] std::string read(uint64_t address, size_t size);

  std::span<const Piece> pieces_;
  Read read_;
  absl::flat_hash_map<uint64_t, std::string> blocks_;
  size_t bytes_read_ = 0;
};

// Longer names and paths are cut.
inline constexpr size_t kMaxNameCharacters = 1024;

// As UTF-8. Each character has 1, 2 or 4 bytes: Latin-1, UTF-16 or UTF-32.
[[nodiscard]] std::string from_characters(std::string_view bytes, size_t width);

}  // namespace bpfsamp::runtimes
