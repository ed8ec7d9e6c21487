#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>

#include "binary/dwarf_session.h"

// Small steps through DWARF entries.
namespace bpfsamp::datatypes {

inline constexpr int kMaxNesting = 64;  // Of entries, of members, and of types that name types.

// Steps that are left for some work, so that no file can make it endless.
class Budget {
 public:
  explicit Budget(uint64_t steps) : left_(steps) {}

  [[nodiscard]] bool spend(uint64_t steps = 1) {
    left_ -= std::min(left_, steps);
    return left_ > 0;
  }
  [[nodiscard]] bool is_spent() const { return left_ == 0; }

 private:
  uint64_t left_;
};

template <typename Visit>
void for_each_child(Dwarf_Die& parent, Budget& budget, Visit visit) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  do {
    if (!budget.spend()) return;
    visit(child, dwarf_tag(&child));
  } while (dwarf_siblingof(&child, &child) == 0);
}

[[nodiscard]] inline bool has(Dwarf_Die& entry, unsigned attribute) {
  return dwarf_hasattr(&entry, attribute) != 0;
}

// The entry that an attribute refers to. It may be inherited, as from an abstract origin.
[[nodiscard]] inline std::optional<Dwarf_Die> referred(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, name, &attribute), &target) == nullptr)
    return std::nullopt;
  return target;
}

[[nodiscard]] inline bool is_aggregate(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

}  // namespace bpfsamp::datatypes
