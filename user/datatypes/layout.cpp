#include "datatypes/layout.h"

#include <algorithm>

namespace bpfsamp::datatypes {
namespace {

using Extent = Value::Extent;

constexpr uint64_t kStepsPerQuestion = 20'000;

int64_t modulo(int64_t number, int64_t divisor) { return ((number % divisor) + divisor) % divisor; }

Place wrapped(TypeId element, int64_t size, int64_t offset, int64_t stride) {
  return {element, modulo(offset, size), stride % size == 0 ? 0 : stride};
}

}  // namespace

Place Place::in_element(const TypeTable& types) const {
  const TypeId element = types[type].element;
  return wrapped(element, types[element].size, offset, stride);
}

bool may_be_folded(TypeTable& types, const Place& place) {
  const auto element_size = [&](const Member& member) {
    return types[member.type].kind == Type::Kind::kArray ? types[types[member.type].element].size
                                                         : 0;
  };
  const std::vector<Member>& members = types.members(place.type);
  const auto around = std::ranges::find_if(
      members, [&](const Member& member) { return member.covers(place.offset); });
  return around != members.end() && std::ranges::any_of(members, [&](const Member& later) {
           if (later.offset() <= place.offset || element_size(later) != place.stride) return false;
           const bool is_just_before = later.offset() - place.offset <= place.stride &&
                                       place.offset - around->offset() >= 2 * place.stride;
           return element_size(*around) != place.stride || is_just_before;
         });
}

Value within_variable(const TypeTable& types, const Value& object, int64_t bytes_left,
                      const Value& address) {
  const int64_t size = types[object.id].size;
  const bool is_in_last =
      object.extent == Extent::kArray && bytes_left <= size && object.offset >= 2 * size;
  if (!object.is_object() || (is_in_last && address.stride != 0 && !address.is_pair)) return {};
  return {object.base, object.extent, object.id, object.offset, address.stride, address.is_pair};
}

bool Layout::may_enter(TypeId type, int nesting) {
  const size_t steps = 1 + types_.members(type).size();
  return nesting < kMaxNesting && allowance_.spend(steps) && budget_.spend(steps);
}

const Member* Layout::open_member(TypeId type) {
  const std::vector<Member>& members = types_.members(type);
  return !members.empty() && members.back().is_open ? &members.back() : nullptr;
}

Value Layout::without_steps(const Value& pointer) {
  const int64_t size = pointer.is_object() ? types_[pointer.id].size : 0;
  if (size == 0 || pointer.stride == 0 || pointer.stride % size != 0 ||
      pointer.extent == Extent::kOne || open_member(pointer.id) != nullptr)
    return pointer;
  return {pointer.base, Extent::kArray, pointer.id, pointer.offset, 0, false, pointer.link};
}

std::optional<Place> Layout::place_of(const Value& pointer) {
  if (!pointer.is_object() || is_choice(pointer)) return std::nullopt;
  const Type& type = types_[pointer.id];
  const Place as_is{pointer.id, pointer.offset, pointer.stride};
  const Member* open = open_member(pointer.id);
  if (pointer.extent != Extent::kArray && open != nullptr && open->covers(pointer.offset))
    return as_is;
  if (type.size == 0) return std::nullopt;
  if (type.is_leaf() && pointer.extent != Extent::kOne)
    return wrapped(pointer.id, type.size, pointer.offset, 0);
  // A constant beyond the end is more often a cast to a larger struct than the next element.
  const bool is_indexed =
      pointer.extent == Extent::kUnknown && pointer.stride != 0 && pointer.stride % type.size == 0;
  if (is_indexed || pointer.extent == Extent::kArray)
    return wrapped(pointer.id, type.size, pointer.offset, pointer.stride);
  if (pointer.offset < 0 || pointer.offset >= type.size) return std::nullopt;
  return as_is;
}

bool Layout::is_choice(const Value& pointer) {
  return pointer.is_object() && pointer.is_pair &&
         !may_step(pointer.id, pointer.offset, pointer.offset + pointer.stride);
}

bool Layout::may_step(TypeId type, int64_t from, int64_t to) {
  const int64_t size = types_[type].size;
  return from == to || types_[type].is_leaf() || (size > 0 && (to - from) % size == 0) ||
         share_an_array(type, from, to, 0);
}

// Empty where there is no pointer, and kNoType for one that may point to anything.
std::optional<TypeId> Layout::pointee_at(const Place& place, int nesting) {
  const Type& type = types_[place.type];
  if (!may_enter(place.type, nesting)) return kNoType;
  if (place.stride != 0 && may_be_folded(types_, place)) return kNoType;
  if (type.kind == Type::Kind::kPointer)
    return place.offset == 0 && place.stride == 0 ? types_.target(place.type) : kNoType;
  if (type.kind == Type::Kind::kArray) return pointee_at(place.in_element(types_), nesting + 1);
  std::optional<TypeId> agreed;
  for (const Member& member : types_.members(place.type)) {
    if (!member.covers(place.offset)) continue;
    const std::optional<TypeId> found =
        pointee_at({member.type, place.offset - member.offset(), place.stride}, nesting + 1);
    if (found && agreed && !types_.are_same(*found, *agreed)) return kNoType;
    if (found) agreed = found;
  }
  return agreed && type.element != kNoType ? type.element : agreed;
}

Value Layout::loaded_from(const Value& pointer) {
  if (is_choice(pointer))
    return either(loaded_from(pointer.choices()[0]), loaded_from(pointer.choices()[1]));
  budget_ = Budget(kStepsPerQuestion);
  const std::optional<Place> place = place_of(pointer);
  return Value::object(types_, place ? pointee_at(*place, 0).value_or(kNoType) : kNoType,
                       Extent::kUnknown);
}

Layout::Holds Layout::holds(const Place& place, TypeId inner, int nesting) {
  const Type& type = types_[place.type];
  if (!may_enter(place.type, nesting)) return Holds::kNot;
  if (place.offset == 0 && types_.are_same(place.type, inner)) return Holds::kAsMember;
  if (type.kind == Type::Kind::kArray) {
    const Holds found = holds(place.in_element(types_), inner, nesting + 1);
    return found == Holds::kNot && types_[type.element].size == 1 ? Holds::kAsStorage : found;
  }
  Holds best = Holds::kNot;
  size_t overlapping = 0;
  for (const Member& member : types_.members(place.type)) {
    if (!member.covers(place.offset)) continue;
    ++overlapping;
    best =
        std::max(best, holds({member.type, place.offset - member.offset(), 0}, inner, nesting + 1));
  }
  return type.kind != Type::Kind::kStruct && overlapping > 1 ? Holds::kAsStorage : best;
}

Layout::Holds Layout::holds(const Value& outer, const Value& inner) {
  budget_ = Budget(kStepsPerQuestion);
  const std::optional<Place> place = place_of(outer.plus(-inner.offset));
  return place ? holds(*place, inner.id, 0) : Holds::kNot;
}

bool Layout::share_an_array(TypeId type, int64_t one, int64_t other, int nesting) {
  if (types_[type].kind == Type::Kind::kArray) return true;
  const std::vector<Member>& members = types_.members(type);
  if (nesting == kMaxNesting || !allowance_.spend(members.size())) return false;
  const auto around = std::ranges::find_if(
      members, [&](const Member& member) { return member.covers(one) && member.covers(other); });
  return around != members.end() && share_an_array(around->type, one - around->offset(),
                                                   other - around->offset(), nesting + 1);
}

Value Layout::either(const Value& one, const Value& other) {
  if (!one.is_object() || !other.is_object()) return {};
  if (!types_.are_same(one.id, other.id)) {
    for (const auto& [outer, inner] : {std::pair(one, other), std::pair(other, one)}) {
      if (outer.stride != 0 || holds(outer, inner) != Holds::kAsMember) continue;
      return {inner.base, inner.extent == Extent::kOne ? Extent::kUnknown : inner.extent, inner.id,
              inner.offset, inner.stride};
    }
    return {};
  }
  const int64_t distance = other.offset - one.offset;
  const int64_t size = types_[one.id].size;
  if (distance != 0 && size > 0 && distance % size == 0 && open_member(one.id) == nullptr) {
    Value stepped = either(one, other.plus(-distance));
    if (stepped.is_object()) stepped.extent = Extent::kArray;
    return stepped;
  }
  Value merged = one.or_else(other);
  merged.extent = one.extent == other.extent
                      ? one.extent
                      : std::max({one.extent, other.extent, Extent::kUnknown});
  const bool is_sound = merged.is_pair || (may_step(one.id, one.offset, other.offset) &&
                                           !is_choice(one) && !is_choice(other));
  return is_sound ? merged : Value{};
}

Value Layout::both(const Value& first, const Value& second, int64_t displacement,
                   bool prefers_larger) {
  if (!first.is_object()) return second;
  if (!second.is_object()) return first;
  const Type& first_type = types_[first.id];
  const Type& second_type = types_[second.id];
  const auto fits = [&](const Value& value) {
    return place_of(value.plus(displacement)).has_value();
  };
  if (types_.are_same(first.id, second.id)) {
    const int64_t distance = second.offset - first.offset;
    if (first_type.size == 0 || distance % first_type.size != 0)
      return fits(second) ? second : first;
    Value sum = second;
    // Two pointers of a type, whole elements apart, are in an array.
    if (distance != 0 || (first.stride != 0 && first.stride % first_type.size == 0) ||
        first.extent == Extent::kArray)
      sum.extent = Extent::kArray;
    return sum;
  }
  const Holds first_holds = holds(first, second);
  if (first_holds == Holds::kAsMember) {
    if (fits(first) || !fits(second)) return first;
    return second;
  }
  const Holds second_holds = holds(second, first);
  if (second_holds == Holds::kAsMember) return second;
  if (first_type.has_members() != second_type.has_members()) {
    const Value& whole = first_type.has_members() ? first : second;
    return fits(whole) ? whole : first_type.has_members() ? second : first;
  }
  if (fits(first) != fits(second)) return fits(first) ? first : second;
  // An open array reaches over whatever was allocated behind its struct.
  const auto is_inside = [&](const Value& value) {
    return value.offset + displacement >= 0 && value.offset + displacement < types_[value.id].size;
  };
  if (is_inside(first) != is_inside(second)) return is_inside(first) ? first : second;
  if (first_holds != second_holds) return first_holds == Holds::kAsStorage ? second : first;
  return prefers_larger && first_type.size > second_type.size ? first : second;
}

}  // namespace bpfsamp::datatypes
