#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"
#include "binary/file_range.h"
#include "binary/source_frame.h"
#include "binary/symbol_table.h"

namespace bpfsamp::binary {

// The "pclntab" that the runtime of Go 1.18 and later needs for its own tracebacks, and that
// stripping therefore leaves alone. It stays in the file.
class GoTable {
 public:
  // The frame of a function, up to the address `end`.
  struct Frame {
    int32_t size = -1;  // How far sp has moved since the entry. Negative if the table is silent.
    uint64_t end = 0;
    bool is_outermost = false;
    bool switches_stack = false;
    // Not 0 where runtime.morestack has left the goroutine's stack. The function that grew goes on
    // at g->m->curg->sched, from any g of the thread; this is the offset of curg in m.
    uint32_t curg_offset = 0;
  };

  // Empty unless this is a 64-bit Go program.
  [[nodiscard]] static std::optional<GoTable> read(const ElfFile& elf);

  [[nodiscard]] std::optional<Symbol> find(uint64_t address) const;
  [[nodiscard]] std::vector<Symbol> all() const;
  // The function, then what was inlined into it. Empty outside Go code.
  [[nodiscard]] std::vector<SourceFrame> frames(uint64_t address) const;
  // From the address to the end of its function, or of the code that the table lacks. Never empty.
  [[nodiscard]] std::vector<Frame> frames_from(uint64_t address) const;
  // A function starts over when its stack has grown. This is the first of its instructions that
  // runs once a call, where sp and the arguments are still those of the entry.
  [[nodiscard]] uint64_t past_stack_check(uint64_t entry) const;
  [[nodiscard]] size_t memory() const { return index_.capacity() * sizeof(IndexRow); }

 private:
  struct IndexRow {
    uint32_t start;  // From text_.
    uint32_t record;
  };
  struct Record;
  struct Function;
  struct InlinedCall;

  [[nodiscard]] std::optional<Function> function_at(uint64_t address) const;
  [[nodiscard]] std::string code_of(const Function& function, uint64_t max_size) const;
  [[nodiscard]] std::vector<Frame> morestack_frames(const Function& morestack,
                                                    uint64_t address) const;
  template <typename Visit>
  void for_each_value(uint32_t table, Visit visit) const;
  [[nodiscard]] int32_t value_at(uint32_t table, uint64_t position) const;
  [[nodiscard]] SourceFrame place_of(const Function& function, uint64_t position) const;
  [[nodiscard]] std::optional<InlinedCall> inlined_at(const Function& function,
                                                      uint64_t position) const;

  bool since_1_20_ = false;
  uint16_t machine_ = 0;
  uint32_t instruction_size_ = 1;
  uint64_t text_ = 0;
  std::vector<IndexRow> index_;  // With one more row for the end.
  FileRange code_;               // From text_.
  FileRange names_;
  FileRange unit_files_;
  FileRange file_names_;
  FileRange value_tables_;
  FileRange records_;
  FileRange function_data_;
};

}  // namespace bpfsamp::binary
