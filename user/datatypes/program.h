#pragma once

#include <memory>

#include "datatypes/entry_index.h"
#include "datatypes/function_facts.h"
#include "datatypes/image.h"
#include "datatypes/layout.h"

namespace bpfsamp::datatypes {

// All that the functions of one file have in common.
struct Program {
  struct Callee {
    Value result;
    bool returns = true;
  };

  Program(const binary::ElfFile& elf, std::unique_ptr<binary::DwarfUnits> units)
      : image(elf), index(std::move(units)) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // A pointer into the image or the thread's block, as one into the variable that is there.
  [[nodiscard]] Value variable_at(const Value& address);
  // As far as the call tells by itself.
  [[nodiscard]] Callee callee_of(const Operation& call, const FunctionFacts& caller);
  // What a function returns, from its DW_AT_type.
  [[nodiscard]] Value result_of(TypeId returned);

  Image image;
  EntryIndex index;
  TypeTable types{index};
  Layout layout{types};
};

}  // namespace bpfsamp::datatypes
