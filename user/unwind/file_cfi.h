#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "binary/code_file.h"
#include "binary/elf_file.h"
#include "binary/frame_table.h"
#include "binary/go_table.h"
#include "unwind/bare_code.h"
#include "unwind/cfi_program.h"
#include "unwind/rule_list.h"
#include "unwind/x86_bare_code.h"

namespace bpfsamp::unwind {

// Chooses among the sources of CFI rows for one file, and opens each when it is first needed.
class FileCfi {
 public:
  struct Found {
    CfiRow row;
    bool is_costly = false;  // It was worked out for this very address.
  };

  explicit FileCfi(binary::CodeFilePtr file);
  // The tables read through this object.
  FileCfi(const FileCfi&) = delete;
  FileCfi& operator=(const FileCfi&) = delete;

  [[nodiscard]] Found at(uint64_t offset);
  // What the instructions say where there is a table. If that proves to be right, the function's
  // table can be set aside.
  [[nodiscard]] CfiRow derived_instead(uint64_t offset);
  void distrust_table(uint64_t offset);
  // The instructions of the function there. Empty if its bounds are not known, or it is huge.
  [[nodiscard]] std::string function_code(uint64_t offset);
  // Whether a call of x86 ends with the byte there.
  [[nodiscard]] bool follows_call(uint64_t offset) const;
  // `offset` is that of a chunk. Unless `with_costly`, the rows that are costly get RULE_ASK:
  // most of them are for the padding between functions.
  [[nodiscard]] ChunkRules rules(uint64_t offset, uint32_t chunks, bool with_costly);
  [[nodiscard]] size_t memory() const;

 private:
  // A stretch of the file that is all within one executable segment, or all outside.
  struct Extent {
    std::optional<uint64_t> address;
    uint64_t size;
  };

  void open_debug_frame(const binary::ElfFile& elf);
  [[nodiscard]] Extent extent_from(uint64_t offset) const;
  [[nodiscard]] binary::FrameTable::Found find_entry(uint64_t address, bool is_wanted);
  [[nodiscard]] std::vector<binary::GoTable::Frame> go_frames(uint64_t address) const;
  [[nodiscard]] CfiSpan bare_row(const binary::FrameTable::Found& gap, uint64_t address);
  void add_rules(uint64_t address, uint64_t end, bool with_costly, RuleList& list);

  binary::CodeFilePtr file_;
  std::optional<binary::ElfFile> elf_;
  std::optional<binary::FrameTable> eh_frame_;
  std::optional<binary::FrameTable> debug_frame_;
  std::optional<binary::GoTable> go_table_;
  std::optional<uint64_t> entry_point_;
  std::set<uint64_t> wrong_tables_;  // By their functions' starts.
  size_t debug_frame_bytes_ = 0;
  bool looked_for_debug_frame_ = false;
  bool is_go_ = false;
  bool is_loader_ = false;
  CfiProgram program_;
  std::optional<X86BareCode> x86_code_;
  std::unique_ptr<BareCode> bare_code_;  // Neighbouring addresses are asked for in a row.
};

}  // namespace bpfsamp::unwind
