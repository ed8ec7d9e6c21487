#include "datatypes/function_facts.h"

#include <span>

#include "unwind/registers.h"

namespace bpfsamp::datatypes {
namespace {

constexpr size_t kMaxFacts = 500'000;
constexpr uint8_t kLastGeneralRegister = 15;
constexpr uint8_t kFirstArgument = 5;

class FactReader {
 public:
  FactReader(const binary::SplitUnit* split, uint64_t lowest_code, TypeTable& types, Layout& layout)
      : split_(split), lowest_code_(lowest_code), types_(types), layout_(layout) {}

  FunctionFacts read(Dwarf_Die& function) {
    read_frame_base(function);
    result_.code = code_of(function);
    read_scope(function, result_.code, 0);
    add_result(function);
    return std::move(result_);
  }

 private:
  // Some bytes of a variable.
  struct Piece {
    TypeId type;
    int64_t offset;
    int64_t size;
  };

  std::vector<CodeRange> code_of(Dwarf_Die& entry) {
    std::vector<CodeRange> code;
    binary::for_each_code_range(entry, lowest_code_, split_, [&](uint64_t start, uint64_t end) {
      code.push_back({start, end});
      return budget_.spend();
    });
    return code;
  }

  // A large result is built in the caller's memory, whose address comes before all arguments.
  void add_result(Dwarf_Die& function) {
    constexpr int64_t kLargestInRegisters = 16;
    const TypeId type = types_.type_of(function);
    if (!types_[type].has_members() || types_[type].size <= kLargestInRegisters ||
        has_first_argument_ || result_.code.empty())
      return;
    const CodeRange entry{result_.code.front().start, result_.code.front().start};
    add(Fact{.anchor = kFirstArgument,
             .size = types_[type].size,
             .object = Value::object(types_, type, Value::Extent::kOne)},
        std::span(&entry, 1));
  }

  void read_frame_base(Dwarf_Die& function) {
    Dwarf_Attribute attribute;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &attribute), &operations,
                          &count) != 0 ||
        count != 1)
      return;
    if (operations->atom == DW_OP_call_frame_cfa) frame_base_ = Fact::kCfa;
    if (const auto reg = static_cast<uint8_t>(operations->atom - DW_OP_reg0);
        reg <= kLastGeneralRegister) {
      frame_base_ = reg;
      result_.counts_from_settled_sp = true;
    }
  }

  void read_scope(Dwarf_Die& scope, const std::vector<CodeRange>& code, int nesting) {
    constexpr int kMaxScopeNesting = 256;
    if (nesting == kMaxScopeNesting) return;
    for_each_child(scope, budget_, [&](Dwarf_Die& entry, int tag) {
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
        depth_ = nesting;
        read_variable(entry, code);
      } else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
        read_call(entry, tag == DW_TAG_GNU_call_site);
      } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine ||
                 tag == DW_TAG_GNU_formal_parameter_pack) {
        read_scope(entry, tag == DW_TAG_GNU_formal_parameter_pack ? code : code_of(entry),
                   nesting + 1);
      }
    });
  }

  void read_call(Dwarf_Die& entry, bool is_gnu) {
    Dwarf_Attribute attribute;
    Dwarf_Addr after = 0;
    const std::optional<Dwarf_Die> callee =
        referred(entry, is_gnu ? DW_AT_abstract_origin : DW_AT_call_origin);
    if (callee &&
        dwarf_formaddr(dwarf_attr(&entry, is_gnu ? DW_AT_low_pc : DW_AT_call_return_pc, &attribute),
                       &after) == 0)
      result_.callees.try_emplace(after, *callee);
  }

  void read_variable(Dwarf_Die& entry, const std::vector<CodeRange>& scope) {
    Dwarf_Attribute location;
    if (dwarf_attr(&entry, DW_AT_location, &location) == nullptr) return;
    const TypeId type = types_.type_of(entry);
    if (type == kNoType) return;
    Dwarf_Addr base = split_ != nullptr ? split_->base_address() : 0;
    CodeRange code{};
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    ptrdiff_t next = split_ != nullptr ? split_->locations_offset(location) : 0;
    while (budget_.spend() && (next = dwarf_getlocations(&location, next, &base, &code.start,
                                                         &code.end, &operations, &count)) > 0) {
      const bool is_for_scope = code.start == 0 && code.end == UINT64_MAX;
      if (count > 0 && operations->atom == DW_OP_reg0 + kFirstArgument && !result_.code.empty() &&
          (is_for_scope ? depth_ == 0 : code.start == result_.code.front().start))
        has_first_argument_ = true;
      if (is_for_scope || (code.start >= lowest_code_ && code.start <= code.end))
        read_pieces({operations, count}, type,
                    is_for_scope ? std::span(scope) : std::span<const CodeRange>(&code, 1));
    }
  }

  void read_pieces(std::span<const Dwarf_Op> operations, TypeId type,
                   std::span<const CodeRange> code) {
    size_t start = 0;
    int64_t offset = 0;
    if (!budget_.spend(operations.size())) return;
    for (size_t i = 0; i < operations.size(); ++i) {
      if (operations[i].atom == DW_OP_bit_piece) return;
      if (operations[i].atom != DW_OP_piece) continue;
      if (operations[i].number >= static_cast<uint64_t>(kMaxBytes - offset)) return;
      const auto size = static_cast<int64_t>(operations[i].number);
      add(fact_of(operations.subspan(start, i - start), {type, offset, size}), code);
      offset += size;
      start = i + 1;
    }
    if (start == 0) add(fact_of(operations, {type, 0, types_[type].size}), code);
  }

  // Knows a register, or one plus a number as the address, as the value, or as the address of the
  // address.
  std::optional<Fact> fact_of(std::span<const Dwarf_Op> operations, const Piece& piece) {
    if (operations.empty()) return std::nullopt;
    const Dwarf_Op& first = operations.front();
    Fact fact{.anchor = static_cast<uint8_t>(first.atom - DW_OP_reg0)};
    const bool is_register = fact.anchor <= kLastGeneralRegister;
    if (!is_register) {
      fact.anchor = first.atom == DW_OP_fbreg ? frame_base_ : first.atom - DW_OP_breg0;
      if (first.atom == DW_OP_fbreg ? frame_base_ == kNoRegister
                                    : fact.anchor > kLastGeneralRegister)
        return std::nullopt;
      fact.offset = static_cast<int64_t>(first.number);
    }
    fact.is_in_frame = first.atom == DW_OP_fbreg || fact.anchor == unwind::kX86Sp;
    const uint8_t second = operations.size() == 2 && !is_register ? operations[1].atom : 0;
    const Value variable =
        Value::object(types_, piece.type, Value::Extent::kOne).plus(piece.offset);
    if (fact.offset <= -kMaxBytes || fact.offset >= kMaxBytes) return std::nullopt;
    if (operations.size() == 1 ? is_register : second == DW_OP_stack_value) {
      fact.object = layout_.loaded_from(variable);
      if (!fact.object.is_object()) return std::nullopt;
      const Type& type = types_[fact.object.id];
      // C++ gives an empty class one byte, and any address.
      if (type.has_members() && type.size == 1) return std::nullopt;
      fact.size = type.size;
      return fact;
    }
    fact.is_variable = true;
    if (operations.size() == 1) {
      fact.object = variable;
      fact.size = piece.size;
    } else if (second == DW_OP_deref && piece.offset == 0) {
      fact.object = Value::object(types_, types_.pointer_to(piece.type), Value::Extent::kOne);
      fact.size = sizeof(uint64_t);
    }
    return fact.object.is_object() ? std::optional(fact) : std::nullopt;
  }

  void add(std::optional<Fact> fact, std::span<const CodeRange> code) {
    if (!fact) return;
    for (const CodeRange& range : code) {
      if (result_.facts.size() == kMaxFacts) return;
      fact->code = range;
      fact->depth = depth_;
      result_.facts.push_back(*fact);
    }
  }

  const binary::SplitUnit* const split_;
  const uint64_t lowest_code_;
  TypeTable& types_;
  Layout& layout_;
  Budget budget_{4'000'000};
  uint8_t frame_base_ = kNoRegister;
  int depth_ = 0;                    // Of the variable that is being read.
  bool has_first_argument_ = false;  // A variable is in its register at the entry.
  FunctionFacts result_;
};

}  // namespace

FunctionFacts FunctionFacts::read(EntryIndex::Function function, uint64_t lowest_code,
                                  TypeTable& types, Layout& layout) {
  return FactReader(function.split, lowest_code, types, layout).read(function.entry);
}

}  // namespace bpfsamp::datatypes
