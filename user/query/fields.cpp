#include "query/fields.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/text.h"
#include "bpfsamp/code_address.h"
#include "query/arithmetic.h"
#include "query/data_source.h"
#include "query/registers.h"

namespace bpfsamp::query {
namespace {

struct NumberField {
  std::string_view name;
  input source;
  Notation notation = Notation::kDecimal;
};

constexpr NumberField kNumberFields[] = {
    {"pid", INPUT_PID},
    {"tid", INPUT_TID},
    {"uid", INPUT_UID},
    {"cpu", INPUT_CPU},
    {"ip", INPUT_IP, Notation::kHex},
    {"period", INPUT_PERIOD},
    {"addr", INPUT_ADDR, Notation::kHex},
    {"cacheline", INPUT_ADDR, Notation::kHex},
    {"page", INPUT_ADDR, Notation::kHex},
    {"phys_addr", INPUT_PHYS_ADDR, Notation::kHex},
    {"page_size", INPUT_PAGE_SIZE},
    {"latency", INPUT_LATENCY},
    {"insn_latency", INPUT_INSN_LATENCY},
    {"retire_latency", INPUT_RETIRE_LATENCY},
    {"data_src", INPUT_DATA_SRC, Notation::kHex},
    {"txn", INPUT_TXN, Notation::kHex},
    {"exact", INPUT_EXACT},
};

struct NameField {
  std::string_view name;
  input source;
  Column::Kind column;
  std::optional<Name> tested_as;
};

constexpr NameField kNameFields[] = {
    {"comm", INPUT_COMM_LOW, Column::Kind::kValue, Name::kComm},
    {"cgroup", INPUT_CGROUP, Column::Kind::kCgroup, Name::kCgroup},
    {"container", INPUT_CGROUP, Column::Kind::kCgroup, Name::kContainer},
    {"image", INPUT_CGROUP, Column::Kind::kCgroup, Name::kImage},
    {"pod", INPUT_CGROUP, Column::Kind::kCgroup, Name::kPod},
    {"namespace", INPUT_CGROUP, Column::Kind::kCgroup, Name::kNamespace},
    {"unit", INPUT_CGROUP, Column::Kind::kCgroup, Name::kUnit},
    {"sym", INPUT_CODE, Column::Kind::kSym, Name::kSym},
    {"dso", INPUT_CODE, Column::Kind::kDso, Name::kDso},
    {"srcline", INPUT_CODE, Column::Kind::kSrcline},
    {"symoff", INPUT_CODE, Column::Kind::kSymoff},
    {"data_sym", INPUT_ADDR, Column::Kind::kDataSym},
    {"data_type", INPUT_CODE, Column::Kind::kDataType},
    {"data_field", INPUT_CODE, Column::Kind::kDataField},
    {"data_offset", INPUT_CODE, Column::Kind::kDataOffset},
    {"data_size", INPUT_CODE, Column::Kind::kDataSize},
    {"data_access", INPUT_CODE, Column::Kind::kDataAccess},
};

constexpr std::string_view kModes[] = {"user", "kernel"};

template <typename Table>
auto* entry_named(const Table& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, [](const auto& entry) { return entry.name; });
  return found == std::end(table) ? nullptr : &*found;
}

template <typename T>
size_t index_or_append(std::vector<T>& list, const T& item) {
  const size_t index = std::ranges::find(list, item) - list.begin();
  if (index == list.size()) list.push_back(item);
  return index;
}

Unexpected unknown_field(const std::string& name, Arch arch) {
  std::vector<std::string> known = {"stack", "mode"};
  for (const auto& field : kNumberFields) known.emplace_back(field.name);
  for (const auto& field : kNameFields) known.emplace_back(field.name);
  for (const auto& field : data_source_fields()) known.emplace_back(field.name);
  for (const auto& field : general_registers(arch)) known.push_back(field.name);
  std::string nearest = nearest_name(name, known);
  for (const std::string& qualified : {"reg." + name, "mem." + name}) {
    if (std::ranges::count(known, qualified) > 0) nearest = qualified;
  }
  return mistake(fmt::format("unknown field '{}'", name),
                 nearest.empty() ? "docs/expressions.md lists the fields; names go in quotes"
                                 : fmt::format("did you mean '{}'?", nearest));
}

}  // namespace

bool is_name_field(std::string_view typed) {
  const std::string name = lower_case(typed);
  const NameField* named = entry_named(kNameFields, name);
  const DataSourceField* decoded = entry_named(data_source_fields(), name);
  return name == "mode" || (named != nullptr && named->tested_as) ||
         (decoded != nullptr && !decoded->vocabulary.empty());
}

Result<Term> Fields::find(std::string_view typed) {
  std::string name = lower_case(typed);
  std::erase_if(name, [](char c) { return c <= ' ' || c > '~'; });
  RegisterSet needed = RegisterSet::kNone;
  Term term = TRY(is_vector_field(name, arch_) ? find_vector(name, needed) : find_scalar(name));
  term.text = name;
  if (entry_named(plan_.fields, typed) == nullptr) {
    plan_.fields.push_back({std::string(typed), term.present.node().inputs, needed});
  }
  return term;
}

Result<Term> Fields::find_scalar(const std::string& name) {
  if (const NumberField* field = entry_named(kNumberFields, name)) {
    Term term = read(field->source, field->notation);
    if (name == "cacheline") term.value = term.value & (arch_ == Arch::kPowerPc ? ~127ULL : ~63ULL);
    if (name == "page") term.value = term.value & -static_cast<uint64_t>(getpagesize());
    return term;
  }
  if (const NameField* field = entry_named(kNameFields, name)) {
    Term term = read(field->source);
    term.type = field->tested_as ? Term::Type::kName : Term::Type::kKeyOnly;
    term.column = field->column;
    term.test.name = field->tested_as.value_or(Name::kSym);
    if (name == "comm") {
      term.notation = Notation::kComm;
      term.parts = {read(INPUT_COMM_HIGH).value};
    } else if (name == "dso") {
      const Value in_file = is_zero((term.value >> 62) ^ 1);
      term.value = term.value ^ (in_file * bit_field(term.value, 0, CODE_OFFSET_BITS));
    } else if (Column::describes_access(field->column)) {
      if (arch_ != Arch::kX86) {
        return mistake(
            fmt::format(
                "'{}' needs an x86-64 machine: the instructions of this one are not decoded", name),
            "use data_sym, which names the variable at the address");
      }
      term.value = term.value * is_access_by_ip();
    }
    return term;
  }
  if (name == "stack") {
    return Term{.type = Term::Type::kKeyOnly,
                .present = graph_.constant(1),
                .column = Column::Kind::kStack};
  }
  if (name == "mode") {
    Term term = read(INPUT_KERNEL);
    term.value = term.value & 1;
    return term.with(kModes);
  }
  if (const DataSourceField* field = entry_named(data_source_fields(), name)) {
    Term term = read(INPUT_DATA_SRC);
    const auto [value, available] = field->decode(term.value);
    term.value = value;
    term.present = term.present & available;
    return field->vocabulary.empty() ? term : term.with(field->vocabulary);
  }
  const std::vector<GeneralRegister> registers = general_registers(arch_);
  const GeneralRegister* found = entry_named(registers, name);
  if (found == nullptr) return unknown_field(name, arch_);
  plan_.registers |= 1ULL << found->index;
  const Value word = graph_.load(offsetof(query_frame, registers) + found->index * sizeof(__u64),
                                 INPUT_BIT(INPUT_REGISTERS));
  return Term{Term::Type::kInteger, bit_field(word, 0, found->width), presence(INPUT_REGISTERS),
              Notation::kHex, found->width};
}

// Not so if the hardware named another instruction, or the fault was for the instruction's own
// bytes.
Value Fields::is_access_by_ip() {
  constexpr uint64_t kLongestInstruction = 15;
  const Term exact = read(INPUT_EXACT);
  const Term address = read(INPUT_ADDR);
  const Value distance = address.value - read(INPUT_IP).value;
  const Value is_fetch = address.present & less(distance, graph_.constant(kLongestInstruction));
  return is_zero(is_fetch | (exact.present & is_zero(exact.value)));
}

Result<Term> Fields::find_vector(const std::string& name, RegisterSet& needed) {
  const VectorField field = TRY(parse_vector_field(name, arch_));
  needed = field.set;
  Term term{
      .present = presence(INPUT_VECTORS), .notation = Notation::kHex, .width = field.lane_width};
  // No call passes a mask on, so in a function that does not use it, it is left over from another.
  if (field.file == VectorWord::File::kMask) {
    const Term used = TRY(verdict({Name::kMasks, {{fmt::format("*{}*", field.number), true}}}));
    term.present = term.present & used.present & used.value;
  }
  for (int lane = field.first_lane; lane < field.first_lane + field.lanes; ++lane) {
    const int bit = lane * field.lane_width;
    const Value word = TRY(vector_word({field.file, field.number, bit / 64}));
    term.parts.push_back(bit_field(word, bit % 64, field.lane_width));
  }
  if (field.lanes > 1) {
    term.type = Term::Type::kLanes;
    return term;
  }
  term.value = term.parts.front();
  term.parts.clear();
  if (field.is_float) {
    term.type = Term::Type::kFloat;
    term.notation = field.lane_width == 32 ? Notation::kFloat32 : Notation::kFloat64;
  }
  return term;
}

Result<Value> Fields::vector_word(const VectorWord& word) {
  const size_t index = index_or_append(plan_.vector_words, word);
  if (index >= MAX_VECTOR_WORDS) {
    return mistake(
        fmt::format("the query reads more than the limit of {} bytes of vector registers",
                    MAX_VECTOR_WORDS * sizeof(__u64)),
        "name fewer registers or lanes");
  }
  return graph_.load(offsetof(query_frame, vectors) + index * sizeof(__u64),
                     INPUT_BIT(INPUT_VECTORS));
}

Result<Term> Fields::verdict(const NameTest& test) {
  const bool is_comm = test.name == Name::kComm;
  const bool is_code =
      test.name == Name::kSym || test.name == Name::kDso || test.name == Name::kMasks;
  const size_t bit = index_or_append(is_comm   ? plan_.comm_tests
                                     : is_code ? plan_.code_tests
                                               : plan_.cgroup_tests,
                                     test);
  if (bit >= MAX_NAME_TESTS) {
    return mistake(fmt::format("the query has more than the limit of {} separate tests on {}",
                               static_cast<int>(MAX_NAME_TESTS),
                               is_comm   ? "comm"
                               : is_code ? "sym and dso"
                                         : "cgroup and container names"),
                   "join them: any number of tests on one field in a chain of || count as one");
  }
  Term term = read(is_comm   ? INPUT_COMM_VERDICT
                   : is_code ? INPUT_CODE_VERDICT
                             : INPUT_CGROUP_VERDICT);
  term.value = bit_field(term.value, static_cast<int>(bit), 1);
  return term;
}

Term Fields::read(input source, Notation notation) {
  const Value value =
      graph_.load(offsetof(query_frame, inputs) + source * sizeof(__u64), INPUT_BIT(source));
  return {Term::Type::kInteger, value, presence(source), notation};
}

Value Fields::presence(input source) {
  return bit_field(graph_.load(offsetof(query_frame, missing), INPUT_BIT(source)), source, 1) ^ 1;
}

}  // namespace bpfsamp::query
