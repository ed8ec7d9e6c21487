#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "query/graph.h"
#include "query/plan.h"

namespace bpfsamp::query {

// What a part of an expression stands for.
struct Term {
  enum class Type {
    kInteger,
    kFloat,
    kFloatLiteral,  // Takes the precision of the lane that it is compared with.
    kLanes,         // A whole vector register of floats.
    kWord,          // An index into `vocabulary`.
    kName,          // Known only in userspace; `value` identifies its subject.
    kKeyOnly,
    kString,
    kNameTest,  // Has no verdict bit yet, since it may still merge with its neighbours.
  };

  Type type = Type::kInteger;
  Value value;
  Value present;  // A condition. Without it, `value` is arbitrary.
  Notation notation = Notation::kDecimal;
  int width = 64;    // Of a lane or a partial register.
  std::string text;  // Of a field or a literal.

  std::vector<Value> parts;  // The lanes, or the further words of a text.
  std::span<const std::string_view> vocabulary;
  Column::Kind column = Column::Kind::kValue;
  NameTest test{};
  bool negated = false;

  [[nodiscard]] Term with(std::span<const std::string_view> words) const {
    return {.type = Type::kWord,
            .value = value,
            .present = present,
            .notation = Notation::kWord,
            .vocabulary = words};
  }
};

}  // namespace bpfsamp::query
