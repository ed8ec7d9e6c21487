#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"
#include "binary/file_range.h"

namespace bpfsamp::binary {

inline constexpr char kStubSuffix[] = "@plt";

// Tells where the stubs of the procedure linkage table lead. Linkers lay the table out in many
// ways, so this reads which slot a stub jumps through, and which relocation fills that slot.
class PltStubs {
 public:
  struct Stub {
    uint64_t start = 0;
    std::string symbol;     // Empty for an indirect function, or a stub that has no target.
    uint64_t resolver = 0;  // Of an indirect function.
  };

  explicit PltStubs(const ElfFile& elf);

  // Empty outside the table.
  [[nodiscard]] std::optional<Stub> find(uint64_t address);
  [[nodiscard]] std::vector<Stub> all();
  // Without section headers the table may be anywhere, and a function may look like a stub.
  [[nodiscard]] bool goes_by_looks() const { return goes_by_looks_; }
  [[nodiscard]] size_t memory() const { return slots_.capacity() * sizeof(Slot); }

 private:
  struct Table {
    uint64_t address;
    uint64_t stub_size;
    FileRange code;
  };
  struct Slot {
    uint64_t address;
    uint64_t resolver;
    uint32_t symbol;
  };

  [[nodiscard]] std::optional<Stub> find_in(const Table& table, uint64_t position);
  [[nodiscard]] const Slot* slot_at(uint64_t address);

  uint16_t machine_;
  bool goes_by_looks_;
  std::vector<Table> tables_;
  std::vector<FileRange> unread_relocations_;  // The likeliest last.
  std::vector<Slot> slots_;                    // By address.
  FileRange symbols_;
  FileRange names_;
};

}  // namespace bpfsamp::binary
