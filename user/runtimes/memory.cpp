#include "runtimes/memory.h"

namespace bpfsamp::runtimes {

std::string_view Memory::copied(uint64_t address) const {
  for (size_t i = pieces_.size(); i-- > 0;) {
    const Piece& piece = pieces_[i];
    if (address - piece.address < piece.bytes.size())
      return std::string_view(piece.bytes).substr(address - piece.address);
  }
  return {};
}

std::string Memory::read(uint64_t address, size_t size) {
  if (size > kMaxBytesRead - bytes_read_) return {};
  bytes_read_ += size;
  return read_(address, size);
}

std::string Memory::bytes(uint64_t address, size_t size) {
  std::string found;
  while (found.size() < size) {
    const uint64_t at = address + found.size();
    std::string_view more = copied(at);
    if (more.empty()) {
      if (size - found.size() > kBlock) return found + read(at, size - found.size());
      const auto [block, is_new] = blocks_.try_emplace(at / kBlock);
      if (is_new) block->second = read(at / kBlock * kBlock, kBlock);
      if (block->second.size() < kBlock) break;
      more = std::string_view(block->second).substr(at % kBlock);
    }
    found += more.substr(0, size - found.size());
  }
  return found;
}

void Memory::forget(uint64_t address, size_t size) {
  for (size_t more = 0; more < size + kBlock; more += kBlock)
    blocks_.erase((address + more) / kBlock);
}

std::string Memory::text(uint64_t address) {
  constexpr size_t kStep = 64;
  std::string found;
  while (found.size() < kMaxNameCharacters) {
    const std::string more = bytes(address + found.size(), kStep);
    found += more.substr(0, more.find('\0'));
    if (more.size() < kStep || more.find('\0') != std::string::npos) break;
  }
  return found;
}

std::string from_characters(std::string_view bytes, size_t width) {
  std::string text;
  for (size_t at = 0; at + width <= bytes.size(); at += width) {
    const auto unit = [&](size_t place) {
      uint32_t value = 0;
      if (place + width <= bytes.size()) std::memcpy(&value, bytes.data() + place, width);
      return value;
    };
    uint32_t point = unit(at);
    if (width == 2 && point >> 10 == 0x36 && unit(at + 2) >> 10 == 0x37) {
      point = 0x10000 + ((point & 0x3ff) << 10) + (unit(at + 2) & 0x3ff);
      at += 2;
    }
    if (point > 0x10ffff || point >> 11 == 0x1b) point = 0xfffd;
    const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>((tail == 0 ? 0 : 0xff80 >> tail) | point >> (6 * tail));
    for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
  }
  return text;
}

}  // namespace bpfsamp::runtimes
