#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "binary/elf_file.h"

namespace bpfsamp::binary {

// What the entries of several functions have in common.
struct Cie {
  uint64_t code_alignment = 0;
  int64_t data_alignment = 0;
  uint64_t return_column = 0;
  uint8_t address_encoding = 0;
  bool has_augmentation_data = false;
  bool is_signal_frame = false;
  std::string instructions;
  bool is_32_bit = false;

  bool operator==(const Cie&) const = default;
};

// The call-frame information of one function. Valid until the next call of its table.
struct FrameEntry {
  uint64_t start = 0;
  uint64_t end = 0;
  const Cie* cie = nullptr;
  std::string_view instructions;
};

// Finds the entries of .eh_frame or .debug_frame, reading no more of the file than it must.
// libdw's own search needs the whole section in memory, and keeps every entry that it passes.
class FrameTable {
 public:
  // The bytes at an address (in .debug_frame, an offset). Fewer if the data ends.
  using Reader = std::function<std::string(uint64_t address, size_t size)>;
  enum class Format { kEhFrame, kDebugFrame };

  struct Found {
    std::optional<FrameEntry> entry;
    // Without an entry: the span around the address that has none.
    uint64_t gap_start = 0;
    uint64_t gap_end = ~uint64_t{0};
  };

  // Reads by load address. It borrows the file's descriptor.
  [[nodiscard]] static Reader reader_of(const ElfFile& elf);
  // Through the search table of .eh_frame_hdr, which stripping leaves alone. Static programs may
  // lack it.
  [[nodiscard]] static std::optional<FrameTable> of_eh_frame(const ElfFile& elf);
  // By one pass over a section of that file, or of its debug file.
  [[nodiscard]] static FrameTable scanned(Reader reader, Format format, uint64_t start,
                                          uint64_t size, const ElfFile& elf);

  [[nodiscard]] Found find(uint64_t address);
  // The starts and ends of the long stretches between entries.
  [[nodiscard]] std::vector<std::pair<uint64_t, uint64_t>> gaps(uint64_t least_bytes);
  [[nodiscard]] size_t memory() const;

 private:
  struct Row {
    int32_t code;  // From code_origin_.
    int32_t fde;   // From fde_origin_.
  };
  // Neighbouring functions have neighbouring entries, so the section is read in stretches.
  struct Stretch {
    uint64_t address = 0;
    std::string bytes;
  };

  FrameTable(Reader reader, Format format, const ElfFile& elf)
      : read_(std::move(reader)), format_(format), is_32_bit_(!elf.is_64_bit()) {}
  [[nodiscard]] static std::optional<FrameTable> indexed(const ElfFile& elf);
  [[nodiscard]] Row row(size_t index);
  [[nodiscard]] size_t rows_up_to(uint64_t address);
  [[nodiscard]] std::string_view read_entry(uint64_t address);
  [[nodiscard]] const Cie* cie_at(uint64_t address);
  [[nodiscard]] std::optional<FrameEntry> decode_fde(std::string_view bytes, uint64_t address);

  Reader read_;
  Format format_;
  bool is_32_bit_;
  uint64_t code_origin_ = 0;
  uint64_t fde_origin_ = 0;
  uint64_t rows_address_ = 0;
  size_t row_count_ = 0;
  std::vector<Row> scanned_;
  size_t last_found_ = 0;
  std::array<Stretch, 4> stretches_;                // The latest first.
  absl::flat_hash_map<size_t, std::string> pages_;  // Of the search table.
  std::map<uint64_t, Cie> cies_;
};

}  // namespace bpfsamp::binary
