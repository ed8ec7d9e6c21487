#include "datatypes/type_table.h"

#include <algorithm>
#include <array>

namespace bpfsamp::datatypes {
namespace {

using binary::number_attribute;
using TypeKind = Type::Kind;

constexpr size_t kMaxMembers = 16'384;
constexpr size_t kMaxTypeBytes = size_t{256} << 20;
constexpr int64_t kPointerBytes = 8;

int64_t bounded(uint64_t number) { return number < kMaxBytes ? static_cast<int64_t>(number) : 0; }

// 0 where it is not told, or only at run time.
int64_t length_of(Dwarf_Die& dimension) {
  if (has(dimension, DW_AT_count)) return bounded(number_attribute(dimension, DW_AT_count));
  Dwarf_Attribute attribute;
  Dwarf_Word last = 0;
  return dwarf_formudata(dwarf_attr(&dimension, DW_AT_upper_bound, &attribute), &last) == 0
             ? bounded(last + 1)
             : 0;
}

// Empty for a virtual base class, whose place varies.
std::optional<int64_t> offset_of(Dwarf_Die& member) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&member, DW_AT_data_member_location, &attribute) == nullptr) return 0;
  Dwarf_Word offset = 0;
  if (dwarf_formudata(&attribute, &offset) != 0) {
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1 ||
        operations->atom != DW_OP_plus_uconst)
      return std::nullopt;
    offset = operations->number;
  }
  return offset < kMaxBytes ? std::optional<int64_t>(offset) : std::nullopt;
}

std::string_view keyword_of(Dwarf_Die& type) {
  Dwarf_Die unit;
  if (dwarf_diecu(&type, &unit, nullptr, nullptr) != nullptr &&
      dwarf_srclang(&unit) == DW_LANG_Rust)
    return "";
  switch (dwarf_tag(&type)) {
    case DW_TAG_structure_type:
      return "struct ";
    case DW_TAG_class_type:
      return "class ";
    case DW_TAG_union_type:
      return "union ";
    case DW_TAG_enumeration_type:
      return "enum ";
    default:
      return "";
  }
}

}  // namespace

TypeId TypeTable::add(const Type& type, const Dwarf_Die& entry) {
  if (bytes_ > kMaxTypeBytes) return kNoType;
  bytes_ += sizeof(Record);
  records_.push_back({type, entry});
  return records_.size() - 1;
}

TypeId TypeTable::type_of(Dwarf_Die& entry, int nesting) {
  std::optional<Dwarf_Die> type = referred(entry, DW_AT_type);
  if (!type || nesting >= kMaxNesting) return kNoType;
  if (const auto known = by_entry_.find(type->addr); known != by_entry_.end()) return known->second;
  if (bytes_ > kMaxTypeBytes) return kNoType;
  const TypeId id = read(*type, nesting + 1);
  bytes_ += 2 * sizeof(*by_entry_.begin());
  return by_entry_[type->addr] = id;
}

TypeId TypeTable::read(Dwarf_Die& entry, int nesting) {
  if (has(entry, DW_AT_signature) || has(entry, DW_AT_declaration)) {
    std::optional<Dwarf_Die> whole = has(entry, DW_AT_signature) ? referred(entry, DW_AT_signature)
                                                                 : index_.definition_of(entry);
    if (!whole || nesting >= kMaxNesting) return add({}, entry);
    if (const auto known = by_entry_.find(whole->addr); known != by_entry_.end())
      return known->second;
    const TypeId id = read(*whole, nesting + 1);
    return by_entry_[whole->addr] = id;
  }
  const int64_t size = bounded(number_attribute(entry, DW_AT_byte_size));
  switch (dwarf_tag(&entry)) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
      return type_of(entry, nesting);
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type: {
      const bool is_float = number_attribute(entry, DW_AT_encoding) == DW_ATE_float;
      return size > 0 ? add({is_float ? TypeKind::kFloat : TypeKind::kScalar, size}, entry)
                      : kNoType;
    }
    case DW_TAG_ptr_to_member_type:
      return add(
          {TypeKind::kScalar,
           kPointerBytes * (1 + static_cast<int>(records_[type_of(entry, nesting)].type.kind ==
                                                 TypeKind::kFunction))},
          entry);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return add({TypeKind::kPointer, kPointerBytes}, entry);
    case DW_TAG_subroutine_type:
      return add({TypeKind::kFunction}, entry);
    case DW_TAG_array_type:
      return read_array(entry, nesting);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
      return read_aggregate(entry, {TypeKind::kStruct, size}, nesting);
    case DW_TAG_union_type:
      return read_aggregate(entry, {TypeKind::kUnion, size}, nesting);
    default:
      return kNoType;
  }
}

// The standard libraries hide some types behind bytes, and only a template's parameter has them.
TypeId TypeTable::read_aggregate(Dwarf_Die& entry, Type type, int nesting) {
  constexpr std::array<std::string_view, 6> kWrappers{"__aligned_membuf<", "__aligned_buffer<",
                                                      "MaybeUninit<",      "ManuallyDrop<",
                                                      "MaybeDangling<",    "UnsafeCell<"};
  const std::string_view own_name = binary::text_attribute(entry, DW_AT_name);
  const bool is_wrapper = std::ranges::any_of(
      kWrappers, [&](std::string_view start) { return own_name.starts_with(start); });
  if (!is_wrapper && !own_name.starts_with("RawVec<")) return add(type, entry);
  std::optional<TypeId> parameter;
  for_each_child(entry, budget_, [&](Dwarf_Die& child, int tag) {
    if (tag == DW_TAG_template_type_parameter && !parameter) parameter = type_of(child, nesting);
  });
  if (!is_wrapper) type.element = parameter.value_or(kNoType);
  return is_wrapper && parameter && records_[*parameter].type.size == type.size ? *parameter
                                                                                : add(type, entry);
}

TypeId TypeTable::read_array(Dwarf_Die& entry, int nesting) {
  const TypeId inner = type_of(entry, nesting);
  const Type& type = records_[inner].type;
  if (type.size == 0) return kNoType;
  int64_t size = type.size;
  for_each_child(entry, budget_, [&](Dwarf_Die& dimension, int tag) {
    if (tag != DW_TAG_subrange_type) return;
    const int64_t length = length_of(dimension);
    size = length > 0 && size < kMaxBytes / length ? size * length : 0;
  });
  return add({TypeKind::kArray, size, type.kind == TypeKind::kArray ? type.element : inner}, entry);
}

TypeId TypeTable::target(TypeId id) {
  Record& record = records_[id];
  if (!record.target) record.target = type_of(record.entry);
  return *record.target;
}

TypeId TypeTable::pointer_to(TypeId id) {
  Record& record = records_[id];
  if (record.pointer == kNoType) {
    record.pointer = add({TypeKind::kPointer, kPointerBytes}, {});
    if (record.pointer != kNoType) records_[record.pointer].target = id;
  }
  return record.pointer;
}

std::optional<Member> TypeTable::read_member(Dwarf_Die& entry) {
  const std::optional<int64_t> offset = offset_of(entry);
  if (!offset || has(entry, DW_AT_declaration)) return std::nullopt;  // The latter is static.
  Member member{binary::text_attribute(entry, DW_AT_name), type_of(entry), *offset * 8};
  const int64_t size = records_[member.type].type.size;
  member.bits = size * 8;
  if (!has(entry, DW_AT_bit_size)) return member;
  member.is_bit_field = true;
  member.bits = bounded(number_attribute(entry, DW_AT_bit_size));
  Dwarf_Attribute attribute;
  if (Dwarf_Word from_top = 0;
      dwarf_formudata(dwarf_attr(&entry, DW_AT_bit_offset, &attribute), &from_top) == 0) {
    // The older form counts from the top of a word, and is negative where a packed field leaves it.
    const int64_t word =
        has(entry, DW_AT_byte_size) ? bounded(number_attribute(entry, DW_AT_byte_size)) : size;
    member.first_bit += (word * 8) - static_cast<int8_t>(from_top) - member.bits;
  } else {
    member.first_bit += bounded(number_attribute(entry, DW_AT_data_bit_offset));
  }
  return member.first_bit >= 0 ? std::optional(member) : std::nullopt;
}

const std::vector<Member>& TypeTable::members(TypeId id) {
  Record& record = records_[id];
  if (record.members) return *record.members;
  std::vector<Member> all;
  const auto add_member = [&](Dwarf_Die& entry, int tag) {
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || all.size() >= kMaxMembers) return;
    if (const std::optional<Member> member = read_member(entry)) all.push_back(*member);
  };
  if (record.type.has_members() && bytes_ <= kMaxTypeBytes) {
    for_each_child(record.entry, budget_, [&](Dwarf_Die& entry, int tag) {
      if (tag == DW_TAG_variant) return for_each_child(entry, budget_, add_member);
      add_member(entry, tag);
      if (tag == DW_TAG_variant_part && all.empty())
        all.push_back(
            {"", add({TypeKind::kVariants, record.type.size}, entry), 0, record.type.size * 8});
    });
  }
  // Clang may only declare a member's class. It then reaches at most to the next member.
  for (size_t i = 0; i < all.size() && record.type.kind == TypeKind::kStruct; ++i) {
    if (records_[all[i].type].type.kind != TypeKind::kNone || all[i].name.empty()) continue;
    all[i].bits = std::max<int64_t>(
        0, (i + 1 < all.size() ? all[i + 1].first_bit : record.type.size * 8) - all[i].first_bit);
  }
  if (!all.empty()) {
    // Rust's enums: the member that tells the variants apart has no name.
    if (record.type.kind == TypeKind::kVariants && all.front().name.empty())
      all.front().name = "<tag>";
    const Type& last = records_[all.back().type].type;
    all.back().is_open = record.type.kind == TypeKind::kStruct && last.kind == TypeKind::kArray &&
                         last.size <= records_[last.element].type.size;
  }
  bytes_ += all.capacity() * sizeof(Member);
  return record.members.emplace(std::move(all));
}

std::string TypeTable::spell(TypeId id, int nesting) {
  Record& record = records_[id];
  if (nesting == kMaxNesting) return "...";
  if (record.type.kind == TypeKind::kFunction) return "function";
  if (record.type.kind == TypeKind::kArray) return name(record.type.element, nesting + 1) + "[]";
  if (record.type.kind == TypeKind::kPointer) {
    if (record.entry.addr != nullptr && has(record.entry, DW_AT_name))
      return std::string(binary::text_attribute(record.entry, DW_AT_name));
    const std::string inner = name(target(id), nesting + 1);
    return inner + (inner.ends_with('*') ? "*" : " *");
  }
  const auto [qualified, is_typedef] = index_.qualified_name(record.entry);
  return std::string(is_typedef ? "" : keyword_of(record.entry)) +
         (qualified.empty() ? "{...}" : qualified);
}

const std::string& TypeTable::name(TypeId id, int nesting) {
  Record& record = records_[id];
  if (record.name.empty()) {
    record.name = bytes_ > kMaxTypeBytes ? "..." : spell(id, nesting);
    bytes_ += record.name.size();
  }
  return record.name;
}

bool TypeTable::are_same(TypeId one, TypeId other) {
  if (one == other) return true;
  const Type& first = records_[one].type;
  const Type& second = records_[other].type;
  return first.kind == second.kind && first.size == second.size && name(one) == name(other) &&
         !name(one).ends_with("{...}");
}

}  // namespace bpfsamp::datatypes
