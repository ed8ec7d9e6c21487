#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <vector>

#include "binary/source_frame.h"

namespace bpfsamp::symbols {

// The lines of one compilation unit, in a tenth of the memory that libdw keeps them in.
class LineTable {
 public:
  explicit LineTable(Dwarf_Die& unit);

  // These leave the function without a name.
  [[nodiscard]] binary::SourceFrame find(uint64_t address) const;
  [[nodiscard]] binary::SourceFrame place(uint64_t file, uint64_t line) const;
  [[nodiscard]] size_t memory() const { return memory_; }

 private:
  struct Row {
    uint64_t address;
    uint32_t file;
    uint32_t line;  // 0 where the code has none.
  };

  void read_files(Dwarf_Die& unit);
  void read_rows(Dwarf_Die& unit);

  std::string folder_;
  std::vector<std::string> files_;
  std::vector<Row> rows_;  // By address. Neighbours differ in their place.
  size_t memory_ = 0;
};

}  // namespace bpfsamp::symbols
