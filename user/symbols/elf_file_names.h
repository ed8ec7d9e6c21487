#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "binary/debug_file.h"
#include "symbols/debuginfod_client.h"
#include "symbols/dwarf_file.h"
#include "symbols/elf_names.h"
#include "symbols/file_names.h"
#include "symbols/warnings.h"

namespace bpfsamp::symbols {

// The names and lines of a program or library. Each kind of table is read when first needed.
class ElfFileNames : public FileNames {
 public:
  ElfFileNames(Symbolizer::Detail detail, DebuginfodClient& debuginfod, Warnings& warnings)
      : detail_(detail), debuginfod_(debuginfod), warnings_(warnings) {}

  Location locate(const binary::CodeFile& file, uint64_t offset, size_t room) override;
  std::string function(const binary::CodeFile& file, uint64_t offset) override;
  std::string variable(const binary::CodeFile& file, uint64_t image_offset) override;
  size_t memory() const override { return names_memory_ + lines_memory_; }

 private:
  // These need names_mutex_.
  [[nodiscard]] bool refresh_names(const binary::CodeFile& file);
  [[nodiscard]] Status read_names(const binary::CodeFile& file);
  [[nodiscard]] std::string name_at(const binary::CodeFile& file, uint64_t offset);
  void count_names_memory();

  // These need lines_mutex_.
  [[nodiscard]] std::optional<binary::DebugFile> find_dwarf(const binary::CodeFile& file);
  [[nodiscard]] Status read_lines(const binary::CodeFile& file, size_t room);
  [[nodiscard]] std::vector<binary::SourceFrame> dwarf_frames(const binary::CodeFile& file,
                                                              uint64_t address, size_t room);

  const Symbolizer::Detail detail_;
  DebuginfodClient& debuginfod_;
  Warnings& warnings_;

  // Two locks, so that function() never waits for DWARF or the network.
  std::mutex names_mutex_;
  std::optional<binary::FileStamp> stamp_;  // As of the last reading.
  std::shared_ptr<const Fd> debug_fd_;
  binary::FileStamp debug_stamp_;
  binary::LoadLayout layout_;
  std::optional<ElfNames> names_;
  std::optional<SymbolTables> variables_;
  std::atomic<size_t> names_memory_ = 0;

  std::mutex lines_mutex_;
  std::optional<size_t> room_needed_ = 0;  // To read the lines; empty once that is settled.
  std::optional<ElfNames> fetched_names_;
  std::unique_ptr<DwarfFile> dwarf_;
  std::atomic<size_t> lines_memory_ = 0;
};

}  // namespace bpfsamp::symbols
