#include "query/fields.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text.h"
#include "bpfsamp/code_address.h"
#include "query/arithmetic.h"
#include "query/data_source.h"
#include "query/filter_stages.h"
#include "query/registers.h"
#include "query/system_calls.h"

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
    {"duration", INPUT_DURATION, Notation::kDuration},
    {"retval", INPUT_RETVAL, Notation::kSigned},
    {"waker_tid", INPUT_WAKER_TID},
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
    {"workload", INPUT_CGROUP, Column::Kind::kCgroup, Name::kWorkload},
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
constexpr std::string_view kThreadStates[] = {"running", "runnable", "sleep", "io"};

struct WordField {
  std::string_view name;
  input source;
  std::span<const std::string_view> (*vocabulary)();  // Its size is a power of two.
};

constexpr WordField kWordFields[] = {
    {"mode", INPUT_KERNEL, [] { return std::span<const std::string_view>(kModes); }},
    {"state", INPUT_STATE, [] { return std::span<const std::string_view>(kThreadStates); }},
    {"syscall", INPUT_SYSCALL, system_call_names},
    {"errno", INPUT_RETVAL, error_names},
};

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

Unexpected unknown_event_field(const std::string& name, std::span<const EventField> fields) {
  std::vector<std::string> known;
  for (const EventField& field : fields) known.push_back(field.name);
  return mistake(fmt::format("the events do not supply '{}'", name),
                 known.empty()
                     ? "args.NAME is a field of a tracepoint; `bpfsamp list` shows them"
                     : fmt::format("they have {:.400}", fmt::to_string(fmt::join(known, ", "))));
}

Unexpected unknown_field(const std::string& name, Arch arch) {
  std::vector<std::string> known = {"stack", "waker", "host"};
  for (const auto& field : kWordFields) known.emplace_back(field.name);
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
  return name == "waker" || name == "host" || entry_named(kWordFields, name) != nullptr ||
         (named != nullptr && named->tested_as) ||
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
  if (const EventField* field = entry_named(event_fields_, name)) return find_in_event(*field);
  if (name.starts_with("args.")) return unknown_event_field(name, event_fields_);
  if (name == "waker") {
    const Term thread = read(INPUT_WAKER_TID);
    Term term = TRY(text({Text::Kind::kWaker, 2 * sizeof(__u64)}, thread));
    term.present = term.present & thread.present;
    return term;
  }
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
      term.notation = Notation::kText;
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
  if (name == "host") {
    return Term{.type = Term::Type::kName,
                .value = graph_.constant(0),
                .present = graph_.constant(1),
                .test = {Name::kHost}};
  }
  if (name == "stack") {
    return Term{.type = Term::Type::kKeyOnly,
                .present = graph_.constant(1),
                .column = Column::Kind::kStack};
  }
  if (const WordField* field = entry_named(kWordFields, name)) {
    const std::span<const std::string_view> words = field->vocabulary();
    Term term = read(field->source);
    if (name == "errno") {
      term.value = 0 - term.value;
      term.present = term.present & less(term.value - 1, graph_.constant(words.size() - 1));
    }
    term.value = term.value & (words.size() - 1);
    return term.with(words);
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

Result<Term> Fields::find_in_event(const EventField& field) {
  const size_t index = index_or_append(plan_.event_fields, field.name);
  if (index >= MAX_EVENT_FIELDS) {
    return mistake(fmt::format("the query reads more than the limit of {} of the event's fields",
                               +MAX_EVENT_FIELDS),
                   "name fewer");
  }
  Term term = read(static_cast<input>(INPUT_FIRST_FIELD + index), field.notation);
  if (field.notation != Notation::kText) return term;
  return text({Text::Kind::kEventField, field.text_bytes}, term);
}

Result<Term> Fields::text(Text text, const Term& source) {
  const Value from = source.value | (source.present - 1);
  text.source_inputs = from.node().inputs;
  if ((text.source_inputs & (kNameInputs | kVectorInputs)) != 0)
    return mistake("where a string is cannot depend on a name or on a vector register");
  size_t index = 0;
  while (index < plan_.texts.size() &&
         (plan_.texts[index].kind != text.kind || text_sources_[index].id != from.id))
    ++index;
  if (index == MAX_TEXTS) {
    return mistake(fmt::format("the query reads more than the limit of {} strings", +MAX_TEXTS),
                   "name fewer");
  }
  if (index == plan_.texts.size()) {
    plan_.texts.push_back(text);
    text_sources_.push_back(from);
  }
  const auto group = static_cast<input>(INPUT_FIRST_TEXT + index);
  const auto word = [&](size_t number) {
    return graph_.load(
        offsetof(query_frame, texts) + ((index * TEXT_WORDS) + number) * sizeof(__u64),
        INPUT_BIT(group));
  };
  Term term{Term::Type::kName, word(0), presence(group), Notation::kText};
  for (size_t number = 1; number < text.words(); ++number) term.parts.push_back(word(number));
  term.test = {.name = Name::kText, .text = index};
  return term;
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
  if (test.name == Name::kHost)
    return Term{.value = graph_.constant(test.matches(plan_.host)), .present = graph_.constant(1)};
  struct Subject {
    std::vector<NameTest>& tests;
    input verdict;
    const char* fields;
  };
  const bool is_code =
      test.name == Name::kSym || test.name == Name::kDso || test.name == Name::kMasks;
  const Subject subject =
      test.name == Name::kComm   ? Subject{plan_.comm_tests, INPUT_COMM_VERDICT, "comm"}
      : test.name == Name::kText ? Subject{plan_.text_tests, INPUT_TEXT_VERDICT, "strings"}
      : is_code                  ? Subject{plan_.code_tests, INPUT_CODE_VERDICT, "sym and dso"}
                : Subject{plan_.cgroup_tests, INPUT_CGROUP_VERDICT, "cgroup and container names"};
  const size_t bit = index_or_append(subject.tests, test);
  if (bit >= MAX_NAME_TESTS) {
    return mistake(fmt::format("the query has more than the limit of {} separate tests on {}",
                               static_cast<int>(MAX_NAME_TESTS), subject.fields),
                   "join them: any number of tests on one field in a chain of || count as one");
  }
  Term term = read(subject.verdict);
  if (test.name == Name::kText)
    term.present = term.present & presence(static_cast<input>(INPUT_FIRST_TEXT + test.text));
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
