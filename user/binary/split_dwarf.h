#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "binary/code_file.h"
#include "binary/dwarf_session.h"

namespace bpfsamp::binary {

// The entries of one compilation unit, which -gsplit-dwarf has left out of the program.
class SplitUnit {
 public:
  [[nodiscard]] Dwarf* dwarf() const { return session_.get(); }
  [[nodiscard]] Dwarf_Die root() const { return root_; }
  // The state in which dwarf_ranges() must start on an entry. libdw would take it from the unit's
  // skeleton, had it opened the file by itself.
  [[nodiscard]] ptrdiff_t ranges_offset(Dwarf_Die& entry) const;
  // Likewise for dwarf_getlocations().
  [[nodiscard]] ptrdiff_t locations_offset(Dwarf_Attribute& location) const;
  [[nodiscard]] Dwarf_Addr base_address() const { return base_address_; }

 private:
  friend class SplitDwarf;

  std::unique_ptr<const DwarfSections> own_sections_;  // Null in a package.
  DwarfSession session_;
  Dwarf_Die root_{};
  Dwarf_Addr base_address_ = 0;
  uint64_t ranges_base_ = 0;
  std::string_view range_lists_;
  std::string_view location_lists_;
};

// Finds the split units of one program: in its .dwp package, or else each in its .dwo file.
class SplitDwarf {
 public:
  // `linked` is the DWARF that has the skeletons, and must outlive this and its units. `path` is
  // where that was found.
  SplitDwarf(const DwarfSections& linked, std::string path, DwarfUse use)
      : linked_(linked), path_(std::move(path)), use_(use) {}

  [[nodiscard]] static bool is_skeleton(Dwarf_Die& unit);
  // Reads no file whose DWARF would take memory() beyond `limit`.
  [[nodiscard]] Result<SplitUnit> find(const CodeFile& file, Dwarf_Die& skeleton, uint64_t limit);
  // Of its units too.
  [[nodiscard]] size_t memory() const { return memory_; }

 private:
  [[nodiscard]] Result<DwarfSections> read(const CodeFile& file, const std::string& path,
                                           uint64_t limit) const;
  void find_package(const CodeFile& file, uint64_t limit);
  [[nodiscard]] Result<SplitUnit> join(Dwarf_Die& skeleton, DwarfViews sections);

  const DwarfSections& linked_;
  const std::string path_;
  const DwarfUse use_;
  std::optional<Result<DwarfSections>> package_;  // Once it was looked for. Empty if there is none.
  std::string padded_ranges_;
  size_t memory_ = 0;
};

}  // namespace bpfsamp::binary
