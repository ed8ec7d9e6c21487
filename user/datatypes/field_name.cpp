#include "datatypes/field_name.h"

#include <algorithm>

namespace bpfsamp::datatypes {
namespace {

constexpr size_t kMaxListed = 4;
constexpr size_t kLongList = 64;  // Bytes.
constexpr size_t kMaxPathBytes = 1024;

// The part of a type that is used.
struct Part {
  std::string path;
  int64_t start = 0;  // In bytes.
  int64_t end = 0;
  char separator = 0;     // If the path lists several: '+' for all of them, '|' for one.
  bool is_exact = false;  // One scalar, and all of it.
  bool is_float = false;
};

Part listed(std::vector<Part> parts, char separator) {
  size_t bytes = 0;
  for (const Part& part : parts) bytes += part.path.size();
  for (Part& part : parts) {
    // Enums within enums would fill a page.
    if (bytes > kLongList && part.separator == 0)
      part.path.resize(std::min(part.path.size(), part.path.find('.')));
  }
  Part all{.start = parts.front().start, .separator = separator};
  for (size_t i = 0; i < parts.size(); ++i) {
    all.start = std::min(all.start, parts[i].start);
    all.end = std::max(all.end, parts[i].end);
    if (i > 0 && i < kMaxListed) all.path += separator;
    if (parts.size() > kMaxListed && i + 2 >= kMaxListed && i + 1 < parts.size()) {
      if (i + 2 == kMaxListed) all.path += "...";
    } else {
      const bool is_mixed = parts[i].separator != 0 && parts[i].separator != separator;
      all.path += is_mixed ? '{' + parts[i].path + '}' : parts[i].path;
    }
  }
  return all;
}

// A union leaves the member open, unless the size or kind of the access suits only one.
Part one_of(std::vector<Part> parts, const Use& use, bool goes_by_size) {
  const auto narrow = [&parts](bool Part::* wanted) {
    if (std::ranges::any_of(parts, wanted))
      std::erase_if(parts, [&](const Part& part) { return !(part.*wanted); });
  };
  if (goes_by_size) narrow(&Part::is_exact);
  if (goes_by_size && use.is_float) narrow(&Part::is_float);
  return parts.size() == 1 ? parts.front() : listed(std::move(parts), '|');
}

class FieldNamer {
 public:
  FieldNamer(TypeTable& types, const Use& use) : types_(types), use_(use) {}

  // The offset is negative where the access starts before this object.
  std::optional<Part> part_of(const Place& place, int nesting) {
    const Type& type = types_[place.type];
    if (nesting == kMaxNesting || !budget_.spend(1 + types_.members(place.type).size()))
      return std::nullopt;
    if (type.kind == Type::Kind::kArray) return part_of_array(place, nesting);
    if (!type.has_members()) {
      if (!type.is_leaf() || place.stride != 0) return std::nullopt;
      return Part{.end = type.size,
                  .is_exact = place.offset == 0 && type.size == use_.size,
                  .is_float = type.kind == Type::Kind::kFloat};
    }
    if (place.stride != 0 && may_be_folded(types_, place)) return std::nullopt;
    std::vector<Part> parts;
    for (const Member& member : types_.members(place.type)) {
      if (std::optional<Part> part = part_of_member(place, member, nesting))
        parts.push_back(std::move(*part));
    }
    if (parts.size() <= 1)
      return parts.empty() ? std::nullopt : std::optional(std::move(parts.front()));
    if (type.kind != Type::Kind::kStruct)
      return one_of(std::move(parts), use_, type.kind == Type::Kind::kUnion);
    std::ranges::stable_sort(parts, {}, &Part::start);
    return listed(std::move(parts), '+');
  }

  [[nodiscard]] bool gave_up() const { return budget_.is_spent(); }

 private:
  static void prefix(Part& part, std::string_view name) {
    if (part.path.size() > kMaxPathBytes) part.path.clear();
    if (part.separator != 0 && !part.path.empty()) part.path = '{' + part.path + '}';
    part.path =
        std::string(name) + (part.path.empty() || part.path.front() == '[' ? "" : ".") + part.path;
    part.separator = 0;
  }

  std::optional<Part> part_of_array(const Place& place, int nesting) {
    const Type& array = types_[place.type];
    const int64_t element_size = types_[array.element].size;
    const Place inner = place.in_element(types_);
    const bool is_within_one = place.offset >= 0 && inner.offset + use_.size <= element_size;
    if (!is_within_one && inner.stride != 0) return std::nullopt;
    std::optional<Part> part = is_within_one ? part_of(inner, nesting + 1) : Part{};
    if (!part) return std::nullopt;
    prefix(*part, "[]");
    if (part->path == "[]") {
      part->start = 0;
      part->end = std::max(array.size, element_size);
    }
    return part;
  }

  // Whether any of the bits from `first` to `end`, counted from the start of the access, matters.
  [[nodiscard]] bool uses_bits(int64_t first, int64_t end) const {
    first = std::max<int64_t>(first, 0);
    end = std::min(end, use_.size * 8);
    if (first >= end) return false;
    return end > 64 || (use_.bits >> first << (64 - (end - first))) != 0;
  }

  std::optional<Part> part_of_member(const Place& place, const Member& member, int nesting) {
    const int64_t first = member.first_bit - (place.offset * 8);
    if (place.stride != 0 ? !member.covers(place.offset)
                          : !uses_bits(first, member.is_open ? INT64_MAX : first + member.bits))
      return std::nullopt;
    std::optional<Part> part;
    if (types_[member.type].kind == Type::Kind::kNone) {
      part = Part{.end = member.bits / 8};
    } else if (!member.is_bit_field) {
      part = part_of({member.type, place.offset - member.offset(), place.stride}, nesting + 1);
    } else if (place.stride == 0) {
      part = Part{.end = ((member.first_bit % 8) + member.bits + 7) / 8};
    }
    if (!part) return std::nullopt;
    const Type& type = types_[member.type];
    if (!member.name.empty() && type.has_members()) {
      // So an atomic or a smart pointer goes by its own name, and not by its innards.
      const bool is_whole = first >= 0 && first + member.bits <= use_.size * 8 &&
                            place.stride == 0 && uses_all_bits();
      if (is_whole) *part = {"", 0, type.size, 0, part->is_exact, part->is_float};
    }
    if (!member.name.empty()) prefix(*part, member.name);
    part->start += member.offset();
    part->end += member.offset();
    return part;
  }

  [[nodiscard]] bool uses_all_bits() const { return use_.bits == ~uint64_t{0}; }

  TypeTable& types_;
  const Use& use_;
  Budget budget_{50'000};
};

Access name_place(TypeTable& types, const Place& place, const Use& use) {
  const Type& type = types[place.type];
  if (type.is_leaf()) {
    // Bytes that are read a word at a time are probably something else.
    const bool suits = use.size == type.size
                           ? place.offset == 0
                           : use.size < type.size || (use.size > kWord && type.size > 1);
    return suits && place.stride == 0 ? Access{types.name(place.type)} : Access{};
  }
  FieldNamer namer(types, use);
  const std::optional<Part> part = namer.part_of(place, 0);
  if (!part || namer.gave_up() || part->end > UINT32_MAX) return {};
  return {types.name(place.type), part->path.substr(0, kMaxPathBytes),
          static_cast<uint32_t>(part->start), static_cast<uint32_t>(part->end - part->start)};
}

}  // namespace

Access name_access(TypeTable& types, Layout& layout, const Value& address, const Use& use) {
  if (!layout.is_choice(address)) {
    const std::optional<Place> place = layout.place_of(address);
    return place ? name_place(types, *place, use) : Access{};
  }
  Access low = name_access(types, layout, address.choices()[0], use);
  const Access high = name_access(types, layout, address.choices()[1], use);
  if (low.field.empty() || high.field.empty()) return {};
  if (low.field == high.field) return low;
  const uint32_t start = std::min(low.offset, high.offset);
  return {low.type, low.field + '|' + high.field, start,
          std::max(low.offset + low.size, high.offset + high.size) - start};
}

}  // namespace bpfsamp::datatypes
