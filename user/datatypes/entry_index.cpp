#include "datatypes/entry_index.h"

#include <algorithm>

#include <absl/hash/hash.h>

namespace bpfsamp::datatypes {
namespace {

constexpr size_t kMaxEntriesPerUnit = 2'000'000;  // Of each kind that is kept.
constexpr size_t kMaxOverviewUnits = 200'000;
constexpr size_t kMaxNameBytes = 2048;

std::optional<uint64_t> pushed_number(Dwarf_Attribute& location, const Dwarf_Op& operation) {
  Dwarf_Attribute indexed;
  uint64_t number = 0;
  switch (operation.atom) {
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
      return operation.number;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
      if (dwarf_getlocation_attr(&location, &operation, &indexed) == 0 &&
          (dwarf_formaddr(&indexed, &number) == 0 || dwarf_formudata(&indexed, &number) == 0))
        return number;
      [[fallthrough]];
    default:
      return std::nullopt;
  }
}

}  // namespace

void EntryIndex::begin(const binary::CodeFile& file, size_t memory_limit) {
  file_ = &file;
  memory_limit_ = memory_limit;
}

size_t EntryIndex::memory() const {
  constexpr size_t kBytesPerVariable = 160;  // libdw keeps its location.
  return all_->memory() + all_->split().memory() + unit_bytes_ +
         (definitions_.capacity() * sizeof(*definitions_.begin())) +
         (variables_.size() * kBytesPerVariable);
}

bool EntryIndex::has_room() {
  if (memory() < memory_limit_ && !budget_.is_spent()) return true;
  problem_ = "its DWARF takes too much memory or time";
  return false;
}

const binary::SplitUnit* EntryIndex::split_of(Dwarf_Die& root) {
  if (!binary::SplitDwarf::is_skeleton(root)) return nullptr;
  const auto [known, is_new] = splits_.try_emplace(dwarf_dieoffset(&root));
  if (is_new && has_room()) {
    Result<binary::SplitUnit> found =
        all_->split().find(*file_, root, all_->split().memory() + memory_limit_ - memory());
    if (found) {
      known->second.emplace(std::move(*found));
    } else {
      problem_ = found.error().cause;
    }
  }
  return known->second ? &*known->second : nullptr;
}

const EntryIndex::Unit& EntryIndex::unit_of(Dwarf_Die& entry, const binary::SplitUnit* split) {
  static const Unit nothing;
  if (const auto known = units_.find(entry.cu);
      known != units_.end() && (split == nullptr || known->second.split == split))
    return known->second;
  Dwarf_Die root;
  if (!has_room() || dwarf_diecu(&entry, &root, nullptr, nullptr) == nullptr) return nothing;
  Unit& unit = units_[entry.cu] = {.split = split};
  add_children(unit, root, kNoScope, 0);
  std::ranges::stable_sort(unit.code, {}, &CodeRange::start);
  unit_bytes_ += sizeof unit + (unit.scopes.capacity() * sizeof(Scope)) +
                 (unit.code.capacity() * sizeof(CodeRange)) +
                 (unit.typedefs.capacity() * sizeof(*unit.typedefs.begin()));
  return unit;
}

// Static variables and the definitions of structs may be in any unit.
void EntryIndex::read_overview() {
  if (std::exchange(has_overview_, true)) return;
  size_t left = kMaxOverviewUnits;
  const auto add_unit = [&](Dwarf_Die* root) {
    if (root != nullptr) {
      const binary::SplitUnit* split = split_of(*root);
      Dwarf_Die entries = split != nullptr ? split->root() : *root;
      Unit unit{.is_overview = true};
      add_children(unit, entries, kNoScope, 0);
    }
    return --left > 0 && has_room();
  };
  binary::for_each_unit(all_->dwarf(), add_unit);
  if (all_->supplement() != nullptr && left > 0)
    binary::for_each_unit(all_->supplement(), add_unit);
}

void EntryIndex::add_children(Unit& unit, Dwarf_Die& parent, uint32_t scope, int nesting) {
  if (nesting == kMaxNesting) return;
  for_each_child(parent, budget_, [&](Dwarf_Die& entry, int tag) {
    if (tag == DW_TAG_variable) return add_variable(entry);
    if (is_aggregate(tag) || tag == DW_TAG_namespace || tag == DW_TAG_typedef ||
        tag == DW_TAG_enumeration_type) {
      const uint32_t inner = add_scope(unit, entry, tag, scope);
      if (tag != DW_TAG_enumeration_type) add_children(unit, entry, inner, nesting + 1);
    } else if (!unit.is_overview && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block)) {
      const auto add_range = [&](uint64_t start, uint64_t end) {
        unit.code.push_back({start, end, entry});
        return unit.code.size() < kMaxEntriesPerUnit && budget_.spend();
      };
      if (tag == DW_TAG_subprogram && unit.code.size() < kMaxEntriesPerUnit)
        binary::for_each_code_range(entry, lowest_code(), unit.split, add_range);
      add_children(unit, entry, scope, nesting + 1);
    }
  });
}

uint32_t EntryIndex::add_scope(Unit& unit, Dwarf_Die& entry, int tag, uint32_t parent) {
  if (unit.scopes.size() == kMaxEntriesPerUnit) return parent;
  const auto index = static_cast<uint32_t>(unit.scopes.size());
  if (tag == DW_TAG_typedef) {
    std::optional<Dwarf_Die> named = unit.is_overview ? std::nullopt : referred(entry, DW_AT_type);
    if (!named || has(*named, DW_AT_name)) return parent;
    unit.typedefs.try_emplace(named->addr, index);
  } else if (has(entry, DW_AT_specification)) {
    const std::optional<Dwarf_Die> declared = referred(entry, DW_AT_specification);
    const uint32_t earlier = declared ? unit.scope_of(declared->addr) : kNoScope;
    if (earlier != kNoScope) parent = unit.scopes[earlier].parent;
  }
  const std::string_view name = binary::text_attribute(entry, DW_AT_name);
  const uint64_t hash = absl::HashOf(parent == kNoScope ? 0 : unit.scopes[parent].hash, name);
  unit.scopes.push_back({entry.addr, name, hash, parent});
  if (unit.is_overview && is_aggregate(tag) && !name.empty() && !has(entry, DW_AT_declaration))
    add_definition(entry, hash);
  return index;
}

void EntryIndex::add_definition(Dwarf_Die& entry, uint64_t hash) {
  if (definitions_.size() == kMaxEntriesPerUnit) return;
  const auto [known, is_new] = definitions_.try_emplace(hash, Definition{entry});
  if (is_new) return;
  // In C, each file may have its own struct of one name.
  for (const unsigned attribute : {DW_AT_byte_size, DW_AT_decl_line}) {
    known->second.is_ambiguous |= binary::number_attribute(entry, attribute) !=
                                  binary::number_attribute(known->second.entry, attribute);
  }
}

void EntryIndex::add_variable(Dwarf_Die& entry) {
  Dwarf_Attribute location;
  Dwarf_Block bytes;
  // libdw keeps what it parses, and most locations are those of local variables.
  if (dwarf_formblock(dwarf_attr(&entry, DW_AT_location, &location), &bytes) != 0 ||
      bytes.length == 0 || (bytes.data[0] >= DW_OP_lit0 && bytes.data[0] <= DW_OP_bregx) ||
      variables_.size() == kMaxEntriesPerUnit)
    return;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(&location, &operations, &count) != 0 || count == 0) return;
  const bool is_thread_local = count == 2 && (operations[1].atom == DW_OP_form_tls_address ||
                                              operations[1].atom == DW_OP_GNU_push_tls_address);
  const std::optional<uint64_t> address = pushed_number(location, operations[0]);
  // The linker leaves what it discards at 0.
  if (address && (is_thread_local || (count == 1 && *address != 0)))
    variables_.try_emplace({is_thread_local, *address}, entry);
}

uint32_t EntryIndex::Unit::scope_of(const void* entry) const {
  const auto found = std::ranges::lower_bound(scopes, entry, std::less(), &Scope::entry);
  return found != scopes.end() && found->entry == entry ? found - scopes.begin() : kNoScope;
}

std::optional<EntryIndex::Function> EntryIndex::function_at(uint64_t address) {
  const std::optional<Dwarf_Off> offset = all_->unit_at(address);
  Dwarf_Die root;
  if (!offset || dwarf_offdie(all_->dwarf(), *offset, &root) == nullptr) return std::nullopt;
  const binary::SplitUnit* split = split_of(root);
  if (split != nullptr) root = split->root();
  const std::vector<CodeRange>& code = unit_of(root, split).code;
  const auto after = std::ranges::upper_bound(code, address, {}, &CodeRange::start);
  if (after == code.begin() || address >= after[-1].end) return std::nullopt;
  return Function{after[-1].function, split};
}

std::optional<EntryIndex::Variable> EntryIndex::variable_before(uint64_t address,
                                                                bool is_thread_local) {
  read_overview();
  auto found = variables_.upper_bound({is_thread_local, address});
  if (found == variables_.begin() || (--found)->first.first != is_thread_local) return std::nullopt;
  return Variable{found->first.second, found->second};
}

std::optional<Dwarf_Die> EntryIndex::definition_of(Dwarf_Die& declaration) {
  const Unit& unit = unit_of(declaration);
  const uint32_t scope = unit.scope_of(declaration.addr);
  if (scope == kNoScope) return std::nullopt;
  read_overview();
  const auto found = definitions_.find(unit.scopes[scope].hash);
  if (found == definitions_.end() || found->second.is_ambiguous) return std::nullopt;
  return found->second.entry;
}

std::pair<std::string, bool> EntryIndex::qualified_name(Dwarf_Die& type) {
  const Unit& unit = unit_of(type);
  uint32_t scope = unit.scope_of(type.addr);
  if (scope == kNoScope) return {std::string(binary::text_attribute(type, DW_AT_name)), false};
  const bool is_nameless = unit.scopes[scope].name.empty();
  if (is_nameless) {
    const auto alias = unit.typedefs.find(type.addr);
    if (alias == unit.typedefs.end()) return {};
    scope = alias->second;
  }
  std::string name(unit.scopes[scope].name);
  while ((scope = unit.scopes[scope].parent) != kNoScope && name.size() < kMaxNameBytes) {
    if (!unit.scopes[scope].name.empty()) name = std::string(unit.scopes[scope].name) + "::" + name;
  }
  return {name, is_nameless};
}

}  // namespace bpfsamp::datatypes
