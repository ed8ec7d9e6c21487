#include "runtimes/v8/v8_heap.h"

#include <algorithm>

namespace bpfsamp::runtimes {
namespace {

// These are the same in all versions.
constexpr uint16_t kFirstOtherType = 128;
constexpr uint64_t kArrayData = 16;
enum StringMember : uint64_t { kStringLength = 12, kStringFirst = 16, kStringSecond = 24 };
enum StringType : uint16_t {
  kFlat = 0,
  kCons = 1,
  kExternal = 2,
  kSliced = 3,
  kThin = 5,
  kFormMask = 7,
  kOneByte = 8,
  kUncached = 16,
};

}  // namespace

uint16_t V8Heap::type(uint64_t address) const {
  const uint64_t map = address != 0 ? object(address) : 0;
  // Every map has the same map, which is its own.
  const uint64_t meta = map != 0 ? object(map) : 0;
  return meta != 0 && object(meta) == meta ? memory_.get<uint16_t>(map + layout_.map_type)
                                           : UINT16_MAX;
}

bool V8Heap::is_string(uint64_t address) const { return type(address) < kFirstOtherType; }

// It is a small integer, or in later versions a plain one beside zeros.
uint32_t V8Heap::length(uint64_t array) const {
  const uint64_t word = array != 0 ? memory_.word(array + 8) : 0;
  return word | word >> 32;
}

uint64_t V8Heap::element(uint64_t array, uint32_t index) const {
  return index < length(array) ? object(array + kArrayData + (uint64_t{index} * 8)) : 0;
}

int32_t V8Heap::integer_element(uint64_t array, uint64_t index) const {
  return index < length(array) ? integer(array + kArrayData + (index * 8)) : 0;
}

std::string V8Heap::bytes(uint64_t array) const {
  constexpr uint32_t kMaxArrayBytes = 1 << 20;
  return memory_.bytes(array + kArrayData, std::min(length(array), kMaxArrayBytes));
}

void V8Heap::read(uint64_t string, size_t limit,
                  const std::function<void(std::u16string_view)>& visit) const {
  constexpr int kMaxStringParts = 4096;
  constexpr uint64_t kPieceCharacters = 64 << 10;
  struct Part {
    uint64_t string;
    uint64_t start;
    uint64_t size;
  };
  const auto whole = [this](uint64_t part) {
    return Part{part, 0, memory_.get<uint32_t>(part + kStringLength)};
  };
  std::vector<Part> parts{whole(string)};
  for (int visits = 0; !parts.empty() && limit > 0 && visits < kMaxStringParts; ++visits) {
    const Part part = parts.back();
    parts.pop_back();
    const uint16_t its_type = type(part.string);
    if (its_type >= kFirstOtherType) break;
    const uint64_t first = part.string + kStringFirst;
    const uint64_t second = part.string + kStringSecond;
    const int form = its_type & kFormMask;
    if (form == kCons) {
      parts.insert(parts.end(), {whole(object(second)), whole(object(first))});
    } else if (form == kSliced || form == kThin) {
      parts.push_back(
          {object(first), part.start + (form == kSliced ? integer(second) : 0), part.size});
    } else {
      // An uncached one has its pointer in its resource, after that of the virtual functions.
      const uint64_t data = form == kFlat                 ? first
                            : (its_type & kUncached) != 0 ? memory_.word(memory_.word(first) + 8)
                                                          : memory_.word(second);
      const size_t width = (its_type & kOneByte) != 0 ? 1 : 2;
      const size_t size = std::min({part.size, limit, kPieceCharacters});
      const std::string bytes = memory_.bytes(data + (part.start * width), size * width);
      if (bytes.size() < size * width) break;
      const auto* narrow = reinterpret_cast<const uint8_t*>(bytes.data());
      visit(width == 1 ? std::u16string(narrow, narrow + size)
                       : std::u16string(reinterpret_cast<const char16_t*>(narrow), size));
      limit -= size;
      if (size < part.size) parts.push_back({part.string, part.start + size, part.size - size});
    }
  }
}

std::string V8Heap::name(uint64_t string) const {
  std::u16string found;
  read(string, kMaxNameCharacters, [&found](std::u16string_view piece) { found += piece; });
  return from_characters({reinterpret_cast<const char*>(found.data()), found.size() * 2}, 2);
}

}  // namespace bpfsamp::runtimes
