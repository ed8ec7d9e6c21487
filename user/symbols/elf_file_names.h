#pragma once

#include <memory>
#include <optional>

#include "base/warnings.h"
#include "binary/debug_file.h"
#include "datatypes/access_finder.h"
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
  std::string symoff(const binary::CodeFile& file, uint64_t offset) override;
  std::string variable(const binary::CodeFile& file, uint64_t image_offset) override;
  datatypes::Access access(const binary::CodeFile& file, uint64_t offset, size_t limit) override;
  size_t memory() const override;

 private:
  struct FoundDwarf {
    binary::DebugFile file;
    std::optional<binary::ElfFile> supplement;
    uint64_t bytes = 0;
  };

  [[nodiscard]] Status read_names(const binary::CodeFile& file);
  [[nodiscard]] std::optional<binary::DebugFile> find_dwarf(const binary::CodeFile& file);
  // Empty if there is none.
  [[nodiscard]] Result<std::optional<FoundDwarf>> find_dwarf_for(const binary::CodeFile& file,
                                                                 binary::DwarfUse use);
  [[nodiscard]] Status read_types(const binary::CodeFile& file, size_t room);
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

  std::optional<size_t> room_for_types_ = 0;  // Likewise.
  std::unique_ptr<datatypes::AccessFinder> accesses_;
};

}  // namespace bpfsamp::symbols
