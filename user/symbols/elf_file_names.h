#pragma once

#include <memory>
#include <optional>

#include "base/warnings.h"
#include "binary/debug_file.h"
#include "symbols/debuginfod_client.h"
#include "symbols/dwarf_file.h"
#include "symbols/elf_names.h"
#include "symbols/file_names.h"
#include "symbols/names.h"

namespace bpfsamp::symbols {

// The names and lines of a program or library. Each kind of table is read when first needed.
class ElfFileNames : public FileNames {
 public:
  ElfFileNames(Detail detail, DebuginfodClient& debuginfod, Warnings& warnings)
      : detail_(detail), debuginfod_(debuginfod), warnings_(warnings) {}

  void refresh(const binary::CodeFile& file) override;
  std::vector<binary::SourceFrame> frames(const binary::CodeFile& file, uint64_t offset,
                                          size_t limit) override;
  std::string function(const binary::CodeFile& file, uint64_t offset) override;
  std::string variable(const binary::CodeFile& file, uint64_t image_offset) override;
  size_t memory() const override;

 private:
  [[nodiscard]] Status read_names(const binary::CodeFile& file);
  [[nodiscard]] std::optional<binary::DebugFile> find_dwarf(const binary::CodeFile& file);
  [[nodiscard]] Status read_lines(const binary::CodeFile& file, size_t room);
  [[nodiscard]] std::vector<binary::SourceFrame> dwarf_frames(const binary::CodeFile& file,
                                                              uint64_t address, size_t room);

  const Detail detail_;
  DebuginfodClient& debuginfod_;
  Warnings& warnings_;

  std::optional<binary::FileStamp> stamp_;  // As of the last reading.
  std::shared_ptr<const Fd> debug_fd_;
  binary::FileStamp debug_stamp_;
  binary::LoadLayout layout_;
  std::optional<ElfNames> names_;
  std::optional<SymbolTables> variables_;

  std::optional<size_t> room_needed_ = 0;  // To read the lines; empty once that is settled.
  std::optional<ElfNames> fetched_names_;
  std::unique_ptr<DwarfFile> dwarf_;
};

}  // namespace bpfsamp::symbols
