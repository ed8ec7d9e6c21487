#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "binary/dwarf_units.h"
#include "datatypes/entries.h"

namespace bpfsamp::datatypes {

// Finds the DWARF entries of functions, static variables and types. Reads each unit when needed.
class EntryIndex {
 public:
  struct Function {
    Dwarf_Die entry;
    const binary::SplitUnit* split;  // That has the entry, or null.
  };
  struct Variable {
    uint64_t address;
    Dwarf_Die entry;
  };

  explicit EntryIndex(std::unique_ptr<binary::DwarfUnits> units) : all_(std::move(units)) {}

  // Comes before each question. Beyond the limit no further unit is read.
  void begin(const binary::CodeFile& file, size_t memory_limit);

  [[nodiscard]] std::optional<Function> function_at(uint64_t address);
  // The last one that starts there or before. A thread-local's address is in its thread's block.
  [[nodiscard]] std::optional<Variable> variable_before(uint64_t address, bool is_thread_local);
  // Of a struct that its unit only declares. Empty if the others differ on it.
  [[nodiscard]] std::optional<Dwarf_Die> definition_of(Dwarf_Die& declaration);
  // With its namespaces and classes. A struct without a name has that of its typedef, or none.
  [[nodiscard]] std::pair<std::string, bool /*is_typedef*/> qualified_name(Dwarf_Die& type);

  [[nodiscard]] uint64_t lowest_code() const { return all_->lowest_code(); }
  [[nodiscard]] size_t memory() const;
  // Why a unit was left out since the last call; or empty.
  [[nodiscard]] std::string take_problem() { return std::exchange(problem_, {}); }

 private:
  static constexpr uint32_t kNoScope = UINT32_MAX;
  // A namespace or a type.
  struct Scope {
    const void* entry;
    std::string_view name;
    uint64_t hash;  // Of the qualified name.
    uint32_t parent;
  };
  struct CodeRange {
    uint64_t start;
    uint64_t end;
    Dwarf_Die function;
  };
  struct Unit {
    const binary::SplitUnit* split = nullptr;
    bool is_overview = false;                             // The insides of functions are left out.
    std::vector<Scope> scopes;                            // By entry.
    absl::flat_hash_map<const void*, uint32_t> typedefs;  // By the entry that they name.
    std::vector<CodeRange> code;                          // By start.

    [[nodiscard]] uint32_t scope_of(const void* entry) const;
  };
  struct Definition {
    Dwarf_Die entry;
    bool is_ambiguous = false;
  };

  [[nodiscard]] bool has_room();
  [[nodiscard]] const binary::SplitUnit* split_of(Dwarf_Die& root);
  [[nodiscard]] const Unit& unit_of(Dwarf_Die& entry, const binary::SplitUnit* split = nullptr);
  void read_overview();
  void add_children(Unit& unit, Dwarf_Die& parent, uint32_t scope, int nesting);
  uint32_t add_scope(Unit& unit, Dwarf_Die& entry, int tag, uint32_t parent);
  void add_definition(Dwarf_Die& entry, uint64_t hash);
  void add_variable(Dwarf_Die& entry);

  const std::unique_ptr<binary::DwarfUnits> all_;
  const binary::CodeFile* file_ = nullptr;
  size_t memory_limit_ = 0;
  size_t unit_bytes_ = 0;
  std::string problem_;
  Budget budget_{400'000'000};
  std::map<Dwarf_Off, std::optional<binary::SplitUnit>> splits_;  // By skeleton.
  std::map<const Dwarf_CU*, Unit> units_;
  bool has_overview_ = false;
  absl::flat_hash_map<uint64_t, Definition> definitions_;            // By Scope::hash.
  absl::btree_map<std::pair<bool, uint64_t>, Dwarf_Die> variables_;  // Thread-locals come last.
};

}  // namespace bpfsamp::datatypes
