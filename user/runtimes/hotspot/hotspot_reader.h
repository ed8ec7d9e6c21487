#pragma once

#include "runtimes/runtime.h"

namespace bpfsamp::runtimes {

// Where the names and lines are, beyond what the kernel reads.
struct HotSpotNames {
  // A part of an nmethod: what `pointer` points to, or else the nmethod, plus the numbers at two
  // more of its members. A member that is not used is 0.
  struct Part {
    uint16_t pointer = 0;
    uint16_t offset = 0;
    uint16_t short_offset = 0;
  };

  int64_t call_stub_return = 0;    // A static.
  bool avoids_zero_bytes = false;  // In its compressed numbers, from JDK 20.
  uint16_t block_used = 0;
  uint16_t blob_name = 0;
  uint16_t blob_size = 0;
  uint16_t nmethod_method = 0;
  Part pcs;
  Part pcs_end;
  Part scopes;
  Part metadata;
  uint16_t pc_bytes = 0;
  uint16_t pc_offset = 0;
  uint16_t pc_scope = 0;
  uint16_t const_size = 0;  // In words, with all its tables.
  uint16_t const_flags = 0;
  uint16_t const_code_size = 0;
  uint16_t pool_source = 0;  // It was the class's until JDK 15.
  uint16_t class_source = 0;
  uint16_t symbol_length = 0;
  uint16_t symbol_body = 0;
};

// Borrows both.
[[nodiscard]] std::unique_ptr<FrameReader> hotspot_reader(const hotspot_layout& layout,
                                                          const HotSpotNames& names,
                                                          uint64_t anchor_address);

}  // namespace bpfsamp::runtimes
