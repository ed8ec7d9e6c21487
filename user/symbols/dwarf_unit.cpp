#include "symbols/dwarf_unit.h"

#include <dwarf.h>

#include <algorithm>

#include "binary/demangle.h"

namespace bpfsamp::symbols {
namespace {

using binary::number_attribute;
using binary::text_attribute;

constexpr int kMaxEntryNesting = 512;
constexpr size_t kMaxRangesPerUnit = 1'000'000;

std::string inlined_name(Dwarf_Die& entry, bool is_ada) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const std::string_view name = text_attribute(entry, attribute); !name.empty()) {
      return is_ada ? binary::demangle_ada(name) : binary::demangle(name);
    }
  }
  return {};
}

bool may_hold_code(Dwarf_Die& entry, int tag) {
  switch (tag) {
    case DW_TAG_subprogram:
      return dwarf_hasattr(&entry, DW_AT_declaration) == 0;
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
      return true;
    default:
      return false;
  }
}

}  // namespace

DwarfUnit::DwarfUnit(Dwarf_Die& unit, std::optional<binary::SplitUnit> split, uint64_t lowest_code)
    : lines_(unit), split_(std::move(split)), lowest_code_(lowest_code) {
  Dwarf_Die root = split_ ? split_->root() : unit;
  const Dwarf_Word language = number_attribute(root, DW_AT_language);
  is_ada_ = language == DW_LANG_Ada83 || language == DW_LANG_Ada95;
  index_children(root, kNoScope, 0);
  // Scopes are numbered parents first.
  std::sort(ranges_.begin(), ranges_.end(), [](const Range& a, const Range& b) {
    return a.start != b.start ? a.start < b.start : a.scope < b.scope;
  });
  scopes_.shrink_to_fit();
  ranges_.shrink_to_fit();
}

void DwarfUnit::index_children(Dwarf_Die& parent, uint32_t scope, int nesting) {
  Dwarf_Die entry;
  if (nesting == kMaxEntryNesting || dwarf_child(&parent, &entry) != 0) return;
  do {
    if (steps_left_ == 0) return;
    --steps_left_;
    const int tag = dwarf_tag(&entry);
    if (!may_hold_code(entry, tag)) continue;
    uint32_t inner = scope;
    if (tag == DW_TAG_subprogram) {
      inner = add_scope(entry, kNoScope);
    } else if (tag == DW_TAG_inlined_subroutine) {
      if (scope == kNoScope || scopes_[scope].depth == binary::kMaxInlineDepth) continue;
      inner = add_scope(entry, scope);
    }
    index_children(entry, inner, nesting + 1);
  } while (dwarf_siblingof(&entry, &entry) == 0);
}

// An entry without code is no scope: its children belong to its parent.
uint32_t DwarfUnit::add_scope(Dwarf_Die& entry, uint32_t parent) {
  const auto scope = static_cast<uint32_t>(scopes_.size());
  const size_t earlier_ranges = ranges_.size();
  binary::for_each_code_range(entry, lowest_code_, split_ ? &*split_ : nullptr,
                              [&](uint64_t start, uint64_t end) {
                                if (ranges_.size() == kMaxRangesPerUnit) return false;
                                ranges_.push_back({start, end, scope});
                                return true;
                              });
  if (ranges_.size() == earlier_ranges) return parent;
  scopes_.push_back(
      {dwarf_dieoffset(&entry), parent, parent == kNoScope ? 0 : scopes_[parent].depth + 1});
  return scope;
}

uint32_t DwarfUnit::innermost_scope(uint64_t address) const {
  uint32_t innermost = kNoScope;
  auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::start);
  while (range != ranges_.begin()) {
    --range;
    const uint32_t depth = scopes_[range->scope].depth;
    if (address < range->end && (innermost == kNoScope || depth > scopes_[innermost].depth)) {
      innermost = range->scope;
    }
    if (depth == 0) break;  // Whatever starts earlier is in another function.
  }
  return innermost;
}

const DwarfUnit::Declaration& DwarfUnit::declaration_of(uint32_t scope, Dwarf_Die& entry) {
  constexpr size_t kBytesPerName = 80;
  const auto [known, is_new] = declarations_.try_emplace(scope);
  if (is_new) {
    Dwarf_Attribute attribute;
    Dwarf_Word line = 0;
    dwarf_formudata(dwarf_attr_integrate(&entry, DW_AT_decl_line, &attribute), &line);
    known->second = {scopes_[scope].depth > 0 ? inlined_name(entry, is_ada_) : "",
                     static_cast<uint32_t>(line)};
    name_bytes_ += kBytesPerName + known->second.name.size();
  }
  return known->second;
}

std::vector<binary::SourceFrame> DwarfUnit::frames(Dwarf* dwarf, uint64_t address) {
  if (split_) dwarf = split_->dwarf();
  std::vector<binary::SourceFrame> frames{lines_.find(address)};
  for (uint32_t scope = innermost_scope(address); scope != kNoScope;
       scope = scopes_[scope].parent) {
    Dwarf_Die entry;
    if (dwarf_offdie(dwarf, scopes_[scope].entry, &entry) == nullptr) return {};
    const Declaration& declared = declaration_of(scope, entry);
    frames.back().start_line = declared.line;
    if (scopes_[scope].depth == 0) break;
    if (declared.name.empty()) {
      frames.pop_back();
    } else {
      frames.back().function = declared.name;
    }
    frames.push_back(dwarf_hasattr(&entry, DW_AT_call_file) == 0
                         ? binary::SourceFrame()
                         : lines_.place(number_attribute(entry, DW_AT_call_file),
                                        number_attribute(entry, DW_AT_call_line)));
  }
  std::ranges::reverse(frames);
  return frames;
}

size_t DwarfUnit::memory() const {
  return sizeof(DwarfUnit) + lines_.memory() + name_bytes_ + (scopes_.size() * sizeof(Scope)) +
         (ranges_.size() * sizeof(Range));
}

}  // namespace bpfsamp::symbols
