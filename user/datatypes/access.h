#pragma once

#include <cstdint>
#include <string>

namespace bpfsamp::datatypes {

enum Direction : uint8_t { kNoAccess = 0, kRead = 1, kWrite = 2, kReadWrite = kRead | kWrite };

// The data that one instruction accesses. What is not known is empty.
struct Access {
  std::string type;     // "struct order"
  std::string field;    // "items[].price". A scalar has none.
  uint32_t offset = 0;  // Of that field, in bytes. In an array, as for the first element.
  uint32_t size = 0;
  Direction direction = kNoAccess;
};

}  // namespace bpfsamp::datatypes
