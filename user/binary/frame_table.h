#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"

namespace bpfsamp::binary {

// The call-frame information of one function, as a tiny .eh_frame section: a CIE and an FDE.
struct FrameEntry {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string section;
  uint64_t section_address = 0;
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
  // Through the search table of .eh_frame_hdr, which stripping leaves alone.
  [[nodiscard]] static std::optional<FrameTable> indexed(const ElfFile& elf);
  // By one pass over the section. `code` is the image's lowest address.
  [[nodiscard]] static FrameTable scanned(Reader reader, Format format, uint64_t start,
                                          uint64_t size, uint64_t code);

  [[nodiscard]] Found find(uint64_t address);
  [[nodiscard]] size_t memory() const;

 private:
  struct Row {
    int32_t code;  // From code_origin_.
    int32_t fde;   // From fde_origin_.
  };
  struct Cie {
    std::string bytes;
    uint8_t address_encoding = 0;
  };
  struct Fde {
    const Cie* cie;
    uint64_t start;
    uint64_t end;
  };

  FrameTable(Reader reader, Format format) : read_(std::move(reader)), format_(format) {}
  [[nodiscard]] Row row(size_t index);
  [[nodiscard]] std::string read_entry(uint64_t address) const;
  [[nodiscard]] const Cie* cie_at(uint64_t address);
  [[nodiscard]] std::optional<Fde> decode_fde(std::string_view bytes, uint64_t address);

  Reader read_;
  Format format_;
  uint64_t code_origin_ = 0;
  uint64_t fde_origin_ = 0;
  uint64_t rows_address_ = 0;
  size_t row_count_ = 0;
  std::vector<Row> scanned_;
  std::map<size_t, std::string> pages_;  // Of the search table.
  std::map<uint64_t, Cie> cies_;
};

}  // namespace bpfsamp::binary
