#include "symbols/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace bpfsamp::symbols {
namespace {

std::string bounded_path(const char* path) {
  return path == nullptr ? std::string() : std::string(path, strnlen(path, PATH_MAX));
}

}  // namespace

LineTable::LineTable(Dwarf_Die& unit) {
  Dwarf_Attribute attribute;
  folder_ = bounded_path(dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute)));
  read_files(unit);
  read_rows(unit);
}

void LineTable::read_files(Dwarf_Die& unit) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return;
  files_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    files_[i] = bounded_path(dwarf_filesrc(files, i, nullptr, nullptr));
    memory_ += sizeof(std::string) + files_[i].size();
  }
}

void LineTable::read_rows(Dwarf_Die& unit) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return;
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Line* line = dwarf_onesrcline(lines, i);
    Dwarf_Addr address = 0;
    Dwarf_Files* files = nullptr;
    size_t file = UINT32_MAX;
    int number = 0;
    bool is_end = false;
    dwarf_lineaddr(line, &address);
    dwarf_lineendsequence(line, &is_end);
    if (!is_end && dwarf_line_file(line, &files, &file) == 0) dwarf_lineno(line, &number);
    const Row row{address, static_cast<uint32_t>(file), static_cast<uint32_t>(number)};
    if (!rows_.empty() && rows_.back().address == row.address) rows_.pop_back();
    if (rows_.empty() || rows_.back().file != row.file || rows_.back().line != row.line) {
      rows_.push_back(row);
    }
  }
  rows_.shrink_to_fit();
  memory_ += rows_.size() * sizeof(Row);
}

binary::SourceFrame LineTable::find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(rows_, address, {}, &Row::address);
  return after == rows_.begin() ? binary::SourceFrame() : place(after[-1].file, after[-1].line);
}

binary::SourceFrame LineTable::place(uint64_t file, uint64_t line) const {
  if (file >= files_.size()) return {};
  // A relative folder is one that the build has replaced, and is part of the name already.
  const bool relative = !files_[file].starts_with('/') && folder_.starts_with('/');
  return {"", relative ? folder_ + '/' + files_[file] : files_[file], static_cast<uint32_t>(line)};
}

}  // namespace bpfsamp::symbols
