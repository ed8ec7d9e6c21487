#pragma once

#include <cstdint>
#include <optional>

#include "datatypes/value.h"

// What lies where within an object, and what two descriptions of one pointer add up to.
namespace bpfsamp::datatypes {

// A place within one object. It still varies by multiples of `stride`, unless that is 0.
struct Place {
  TypeId type;
  int64_t offset;
  int64_t stride;

  // Of an array: the same place within its element.
  [[nodiscard]] Place in_element(const TypeTable& types) const;
};

// Whether an indexed place in a struct may belong to a later array: compilers fold the constant
// of `table[letter - 'a']` into the displacement.
[[nodiscard]] bool may_be_folded(TypeTable& types, const Place& place);
// Likewise at the end of a variable. `object` has `bytes_left` of it from `address` on.
[[nodiscard]] Value within_variable(const TypeTable& types, const Value& object, int64_t bytes_left,
                                    const Value& address);

class Layout {
 public:
  explicit Layout(TypeTable& types) : types_(types) {}

  // Of work on all further questions. Once it is used up, no answer can be trusted.
  void allow(uint64_t steps) { allowance_ = Budget(steps); }
  [[nodiscard]] bool gave_up() const { return allowance_.is_spent(); }

  // Empty if the pointer may have left its object.
  [[nodiscard]] std::optional<Place> place_of(const Value& pointer);
  // Steps by whole objects move from its stride to its extent, and leave room for an inner index.
  [[nodiscard]] Value without_steps(const Value& pointer);
  // Whether it is one of two members, rather than elements. Each has a place of its own then.
  [[nodiscard]] bool is_choice(const Value& pointer);
  // What the word there points to. Unknown if it is no pointer, or a union leaves that open.
  [[nodiscard]] Value loaded_from(const Value& pointer);

  // Whether two descriptions of a pointer differ only in that the first starts further out.
  [[nodiscard]] bool encloses(const Value& outer, const Value& inner) {
    return holds(outer, inner) == Holds::kAsMember;
  }
  // The pointer is one of the two.
  [[nodiscard]] Value either(const Value& one, const Value& other);
  // It is both, and is used with this displacement. If they contradict each other, `second` is
  // taken, or with `prefers_larger` the larger type: a cast from a common header leads to that.
  [[nodiscard]] Value both(const Value& first, const Value& second, int64_t displacement,
                           bool prefers_larger);

 private:
  enum class Holds : uint8_t { kNot, kAsStorage, kAsMember };  // Storage is a union, or bytes.

  [[nodiscard]] std::optional<TypeId> pointee_at(const Place& place, int nesting);
  [[nodiscard]] Holds holds(const Value& outer, const Value& inner);
  [[nodiscard]] Holds holds(const Place& place, TypeId inner, int nesting);
  [[nodiscard]] const Member* open_member(TypeId type);
  // Whether the two are elements of one array, in the object or around it.
  [[nodiscard]] bool may_step(TypeId type, int64_t from, int64_t to);
  [[nodiscard]] bool share_an_array(TypeId type, int64_t one, int64_t other, int nesting);

  [[nodiscard]] bool may_enter(TypeId type, int nesting);

  TypeTable& types_;
  Budget allowance_{0};
  Budget budget_{0};  // Of the present question.
};

}  // namespace bpfsamp::datatypes
