#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "host/address_space.h"
#include "host/tracker.h"

namespace bpfsamp::host {

// Tells which loaded program or library holds a data address. The kernel shows .bss as plain
// memory, so the answer comes from the program headers of the code nearby.
class ImageExtents {
 public:
  // Without an image if the address is in none.
  [[nodiscard]] DataPlace place(const AddressSpace& space, uint64_t address);
  void forget(uint32_t file_id) { extents_.erase(file_id); }

 private:
  // All but `offset` count from the image's lowest load address.
  struct CodeSegment {
    uint64_t offset;
    uint64_t size;
    uint64_t start;
  };
  struct Extent {
    uint64_t size = 0;
    std::vector<CodeSegment> code;
  };

  [[nodiscard]] const Extent& extent_of(const binary::CodeFile& file);
  [[nodiscard]] std::optional<uint64_t> image_offset(const CodeMapping& mapping, uint64_t address);

  std::map<uint32_t, Extent> extents_;
};

}  // namespace bpfsamp::host
