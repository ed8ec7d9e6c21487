#include "datatypes/program.h"

#include <algorithm>
#include <array>

namespace bpfsamp::datatypes {
namespace {

// Compilers call these without describing them.
bool never_returns(std::string_view symbol) {
  constexpr std::array<std::string_view, 10> kNames{
      "__stack_chk_fail", "__assert_fail", "abort",         "exit",          "_exit",
      "_Unwind_Resume",   "__cxa_throw",   "__cxa_rethrow", "__longjmp_chk", "_ZSt9terminatev"};
  return std::ranges::count(kNames, symbol) > 0 ||
         (symbol.starts_with("_ZSt") && symbol.find("__throw_") != std::string_view::npos);
}

}  // namespace

Value Program::variable_at(const Value& address) {
  const bool is_thread_local = address.base == Value::Base::kThread;
  const int64_t at = address.offset + (is_thread_local ? image.thread_block_size() : 0);
  std::optional<EntryIndex::Variable> variable =
      at >= 0 ? index.variable_before(at, is_thread_local) : std::nullopt;
  if (!variable) return {};
  const TypeId type = types.type_of(variable->entry);
  const auto offset = static_cast<int64_t>(at - variable->address);
  if (offset >= types[type].size) return {};
  return within_variable(types, Value::object(types, type, Value::Extent::kOne).plus(offset),
                         types[type].size - offset, address);
}

Value Program::result_of(TypeId returned) {
  // Where a struct is returned depends on the language and on its constructors.
  if (types[returned].kind != Type::Kind::kPointer) return {};
  return Value::object(types, types.target(returned), Value::Extent::kUnknown);
}

Program::Callee Program::callee_of(const Operation& call, const FunctionFacts& caller) {
  std::optional<uint64_t> address;
  if (call.step.number != 0) {
    address = call.destination();
  } else if (call.memory.space == Operation::Memory::Space::kImage) {
    address = image.fixed_pointer(call.memory.displacement);
  }
  std::optional<Dwarf_Die> entry;
  if (const auto told = caller.callees.find(call.end()); told != caller.callees.end()) {
    entry = told->second;
  } else if (const auto function = address ? index.function_at(*address) : std::nullopt) {
    entry = function->entry;
  }
  Callee callee{.returns = !address || !never_returns(image.import_at(*address))};
  if (entry) {
    callee.result = result_of(types.type_of(*entry));
    callee.returns &= dwarf_hasattr_integrate(&*entry, DW_AT_noreturn) == 0;
  }
  return callee;
}

}  // namespace bpfsamp::datatypes
