// The fields that an event brings along, and the strings that a query reads.
#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

using FieldType = events::Field::Type;

constexpr uint64_t kFieldInputs = INPUT_BIT(INPUT_TEXT_HASH) - INPUT_BIT(INPUT_FIRST_FIELD);

// An array of characters need not end in a 0.
size_t text_bytes(const events::Field& field) {
  constexpr size_t kMostBytes = TEXT_WORDS * sizeof(__u64);
  if (!field.is_text()) return 0;
  return field.type == FieldType::kCharacters ? std::min<size_t>(field.size + 1, kMostBytes)
                                              : kMostBytes;
}

query::Notation notation_of(const events::Field& field) {
  return field.is_text()                     ? query::Notation::kText
         : field.type == FieldType::kSigned  ? query::Notation::kSigned
         : field.type == FieldType::kAddress ? query::Notation::kHex
                                             : query::Notation::kDecimal;
}

// A program must not be able to point us at the kernel's memory.
bool is_chosen_by_kernel(const Sampling& sampling, const query::Text& text) {
  return sampling.event.kind == events::Kind::kTracepoint && !sampling.fixed.ip_from_task &&
         (text.source_inputs & ~kFieldInputs) == 0;
}

}  // namespace

std::vector<query::EventField> event_fields(std::span<const events::Event> events) {
  std::vector<query::EventField> all;
  for (const events::Event& event : events) {
    for (const events::Field& field : event.fields) {
      auto known = std::ranges::find(all, field.name, &query::EventField::name);
      if (known == all.end()) known = all.insert(known, {field.name, notation_of(field)});
      if (field.type == FieldType::kSigned && known->notation == query::Notation::kDecimal)
        known->notation = query::Notation::kSigned;
      known->text_bytes = std::max(known->text_bytes, text_bytes(field));
    }
  }
  return all;
}

Result<std::vector<events::Field>> fields_read(const events::Event& event,
                                               const query::Plan& plan) {
  std::vector<events::Field> read;
  for (const std::string& name : plan.event_fields) {
    const auto field = std::ranges::find(event.fields, name, &events::Field::name);
    const bool is_text = std::ranges::any_of(plan.texts, [&read](const query::Text& text) {
      return text.kind == query::Text::Kind::kEventField &&
             text.source_inputs == INPUT_BIT(INPUT_FIRST_FIELD + read.size());
    });
    if (field == event.fields.end() || field->is_text() != is_text) {
      return mistake(
          fmt::format("the event '{}' does not supply '{}' as the others do", event.name, name),
          "give it a query of its own");
    }
    read.push_back(*field);
  }
  return read;
}

Status plan_fields(Sampling& sampling, const query::Plan& plan) {
  const std::vector<events::Field> fields = TRY(fields_read(sampling.event, plan));
  settings& fixed = sampling.fixed;
  fixed.field_count = fields.size();
  for (const query::Text& text : plan.texts) {
    text_reading& reading = fixed.texts[fixed.text_count++];
    reading = {static_cast<__u16>(text.bytes), TEXT_OF_ANY_MODE};
    if (text.kind == query::Text::Kind::kEventField) {
      reading.bytes = text_bytes(fields[std::countr_zero(text.source_inputs) - INPUT_FIRST_FIELD]);
    } else if (text.kind == query::Text::Kind::kWaker) {
      reading.kind = TEXT_WAKER;
    } else if (sampling.object == Object::kWaits) {
      return mistake(
          fmt::format("the event '{}' does not supply str() or path()", sampling.event.name),
          "use -e syscalls, with --weight duration");
    } else if (text.kind == query::Text::Kind::kPath) {
      reading.kind = TEXT_PATH;
    } else if (!is_chosen_by_kernel(sampling, text)) {
      reading.kind = TEXT_OF_USER;
    }
  }
  return {};
}

}  // namespace bpfsamp::sources
