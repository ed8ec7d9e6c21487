#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace bpfsamp {

// Reads untrusted bytes front to back. Past their end it gives zeros, and failed() says so.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] bool failed() const { return failed_; }
  void fail() {
    failed_ = true;
    rest_ = {};
  }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) {
      fail();
      return {};
    }
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename T>
  T get() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  // DWARF's numbers of variable length.
  uint64_t uleb() { return leb(false); }
  int64_t sleb() { return static_cast<int64_t>(leb(true)); }

 private:
  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = get<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte >= 0x80) continue;
      const bool extends = is_signed && (byte & 0x40) != 0 && shift + 7 < 64;
      return extends ? value | ~uint64_t{0} << (shift + 7) : value;
    }
    fail();
    return 0;
  }

  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace bpfsamp
