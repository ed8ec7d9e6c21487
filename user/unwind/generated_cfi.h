#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "unwind/chunk_rules.h"
#include "unwind/derived_cfi.h"

namespace bpfsamp::unwind {

// A copy of some generated code around a frame.
struct CodeCopy {
  uint64_t frame = 0;  // These two are code addresses.
  uint64_t start = 0;
  std::string bytes;
  bool is_32_bit = false;
  bool is_kept = false;  // If not, it only tells whether a larger copy is worth making.
};

// Frames of generated code that keeps no frame pointers, by chunk, as of its latest copy.
class GeneratedCfi {
 public:
  // The rules of the frame's chunk. None if its function has a frame pointer, or does not add up.
  [[nodiscard]] ChunkRules derive(const CodeCopy& copy);
  // Of kind kNone where a frame pointer is to be assumed.
  [[nodiscard]] CfiRow at(uint64_t code) const;
  void forget(uint32_t file_id);

 private:
  std::map<uint64_t, DerivedCfi> chunks_;
};

}  // namespace bpfsamp::unwind
