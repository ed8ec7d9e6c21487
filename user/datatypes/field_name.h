#pragma once

#include <cstdint>

#include "datatypes/access.h"
#include "datatypes/layout.h"

namespace bpfsamp::datatypes {

// What an instruction does with the bytes at an address.
struct Use {
  int64_t size = 0;
  uint64_t bits = ~uint64_t{0};  // Of the first eight bytes, those that matter.
  bool is_float = false;
};

// Without a direction. Empty if the use does not suit what is there.
[[nodiscard]] Access name_access(TypeTable& types, Layout& layout, const Value& address,
                                 const Use& use);

}  // namespace bpfsamp::datatypes
