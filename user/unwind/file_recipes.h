#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "symbols/code_file.h"
#include "symbols/elf_file.h"
#include "symbols/frame_table.h"
#include "symbols/go_table.h"
#include "unwind/bare_code.h"
#include "unwind/function_frames.h"

namespace bpfsamp::unwind {

// Chooses among the sources of recipes for one file, and opens each when it is first needed.
class FileRecipes {
 public:
  explicit FileRecipes(const symbols::CodeFile& file);
  // The tables read through this object.
  FileRecipes(const FileRecipes&) = delete;
  FileRecipes& operator=(const FileRecipes&) = delete;

  // Both `offset` and the span's end are offsets into the file.
  [[nodiscard]] RecipeSpan at(const symbols::CodeFile& file, uint64_t offset);

 private:
  void open_eh_frame(const symbols::ElfFile& elf);
  void open_debug_frame(const symbols::CodeFile& file, const symbols::ElfFile& elf);
  [[nodiscard]] RecipeSpan at_address(const symbols::CodeFile& file, const symbols::ElfFile& elf,
                                      uint64_t address);

  std::optional<symbols::ElfFile> elf_;
  std::optional<symbols::FrameTable> eh_frame_;
  std::optional<symbols::FrameTable> debug_frame_;
  std::optional<symbols::GoTable> go_table_;
  bool looked_for_debug_frame_ = false;
  bool is_go_ = false;
  // Neighbouring addresses are asked for in a row.
  std::unique_ptr<FunctionFrames> function_;
  std::unique_ptr<BareCode> bare_code_;
};

}  // namespace bpfsamp::unwind
