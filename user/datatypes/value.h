#pragma once

#include <array>
#include <cstdint>

#include "datatypes/type_table.h"

namespace bpfsamp::datatypes {

inline constexpr int64_t kWord = 8;  // Bytes.

// What is known of a register: it is base + offset + some multiple of stride. By default, nothing.
struct Value {
  enum class Base : uint8_t {
    kZero,
    kObject,  // The start of an object of the type `id`, which is no array.
    kFrame,   // `id` 0 is the CFA; each time that sp is aligned or varies, there is another.
    kImage,   // The address 0 of the file, as the linker saw it.
    kThread,  // The thread pointer.
  };
  // Whether more objects of that type lie around it.
  enum class Extent : uint8_t { kOne, kUnknown, kArray };

  // It is also factor * origin + delta, where the origin is the value that some register had at
  // some instruction. That ties copies together, and shows that 8 * i - i is a multiple of 7.
  struct Link {
    uint32_t origin = 0;  // 0 for none.
    int32_t factor = 1;
    int64_t delta = 0;

    bool operator==(const Link&) const = default;
  };

  Base base = Base::kZero;
  Extent extent = Extent::kUnknown;
  uint32_t id = 0;
  int64_t offset = 0;
  int64_t stride = 1;  // 0 if it is exact.
  bool is_pair =
      false;  // The multiple is 0 or 1, as in the choice between a left and a right child.
  Link link;

  [[nodiscard]] static Value exact(Base base, int64_t offset, uint32_t id = 0);
  // Unknown if the type tells nothing. An array becomes its elements.
  [[nodiscard]] static Value object(const TypeTable& types, TypeId type, Extent extent);

  [[nodiscard]] bool is_number() const { return base == Base::kZero; }
  [[nodiscard]] bool is_object() const { return base == Base::kObject; }
  [[nodiscard]] bool is_exact(Base kind) const { return base == kind && stride == 0; }
  // Of a pair, as exact values.
  [[nodiscard]] std::array<Value, 2> choices() const;
  [[nodiscard]] Value plus(int64_t number) const;
  [[nodiscard]] Value plus(const Value& other) const;
  [[nodiscard]] Value times(int64_t number) const;
  // Covers both, if they have one base.
  [[nodiscard]] Value or_else(const Value& other) const;

  bool operator==(const Value&) const = default;
};

}  // namespace bpfsamp::datatypes
