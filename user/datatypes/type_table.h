#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "datatypes/entry_index.h"

namespace bpfsamp::datatypes {

using TypeId = uint32_t;
inline constexpr TypeId kNoType = 0;  // Also void.

// Sizes and offsets stay below this, so that sums of them, in bits, cannot overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 40;

struct Type {
  // A struct that nothing defines has only a name.
  enum class Kind : uint8_t {
    kNone,
    kScalar,
    kFloat,
    kPointer,
    kFunction,
    kArray,
    kStruct,
    kUnion,
    kVariants
  };

  Kind kind = Kind::kNone;
  int64_t size = 0;
  // Of an array, through all its dimensions; its size is above 0. Of a struct: what its pointer
  // to bytes really points to.
  TypeId element = kNoType;

  [[nodiscard]] bool has_members() const { return kind >= Kind::kStruct; }
  [[nodiscard]] bool is_leaf() const { return kind >= Kind::kScalar && kind <= Kind::kPointer; }
};

struct Member {
  std::string_view name;  // Empty for a base class and an anonymous struct or union.
  TypeId type = kNoType;
  int64_t first_bit = 0;
  int64_t bits = 0;
  bool is_bit_field = false;
  bool is_open = false;  // An array at the end, which may be longer than declared.

  [[nodiscard]] int64_t offset() const { return first_bit / 8; }
  [[nodiscard]] bool covers(int64_t byte) const {
    return byte >= offset() && (is_open || byte * 8 < first_bit + bits);
  }
};

// The types of a program, without typedefs and qualifiers. References stay valid.
class TypeTable {
 public:
  explicit TypeTable(EntryIndex& index) : index_(index) {}

  // What the DW_AT_type of a variable, a member or a function says.
  [[nodiscard]] TypeId type_of(Dwarf_Die& entry) { return type_of(entry, 0); }
  [[nodiscard]] const Type& operator[](TypeId id) const { return records_[id].type; }
  // What a pointer points to, or a function returns.
  [[nodiscard]] TypeId target(TypeId id);
  [[nodiscard]] TypeId pointer_to(TypeId id);
  [[nodiscard]] const std::vector<Member>& members(TypeId id);
  [[nodiscard]] const std::string& name(TypeId id) { return name(id, 0); }
  // Each unit has its own copy of a type.
  [[nodiscard]] bool are_same(TypeId one, TypeId other);
  [[nodiscard]] size_t memory() const { return bytes_; }

 private:
  struct Record {
    Type type;
    Dwarf_Die entry{};
    std::optional<TypeId> target;
    TypeId pointer = kNoType;
    std::optional<std::vector<Member>> members;
    std::string name;
  };

  [[nodiscard]] TypeId type_of(Dwarf_Die& entry, int nesting);
  [[nodiscard]] TypeId read(Dwarf_Die& entry, int nesting);
  [[nodiscard]] TypeId read_aggregate(Dwarf_Die& entry, Type type, int nesting);
  [[nodiscard]] TypeId read_array(Dwarf_Die& entry, int nesting);
  [[nodiscard]] TypeId add(const Type& type, const Dwarf_Die& entry);
  [[nodiscard]] std::optional<Member> read_member(Dwarf_Die& entry);
  [[nodiscard]] const std::string& name(TypeId id, int nesting);
  [[nodiscard]] std::string spell(TypeId id, int nesting);

  EntryIndex& index_;
  Budget budget_{100'000'000};
  std::deque<Record> records_{Record{.target = kNoType, .name = "void"}};
  absl::flat_hash_map<const void*, TypeId> by_entry_;
  size_t bytes_ = 0;
};

}  // namespace bpfsamp::datatypes
