#pragma once

#include <string>
#include <string_view>

#include "base/arch.h"
#include "base/result.h"
#include "query/graph.h"
#include "query/plan.h"
#include "query/term.h"

namespace bpfsamp::query {

// Turns field names into terms, and notes in the plan what the sampler must supply for them.
class Fields {
 public:
  // All must outlive it.
  Fields(Graph& graph, Plan& plan, Arch arch, std::span<const EventField> event_fields)
      : graph_(graph), plan_(plan), arch_(arch), event_fields_(event_fields) {}

  [[nodiscard]] Result<Term> find(std::string_view typed);
  // The outcome of a test, as an integer.
  [[nodiscard]] Result<Term> verdict(const NameTest& test);
  // The string at an address, or the file behind a descriptor.
  [[nodiscard]] Result<Term> text(Text text, const Term& source);
  // What each of the plan's texts is read from.
  [[nodiscard]] const std::vector<Value>& text_sources() const { return text_sources_; }
  [[nodiscard]] Value presence(input source);

 private:
  Result<Term> find_in_event(const EventField& field);
  Result<Term> find_scalar(const std::string& name);
  Result<Term> find_vector(const std::string& name, RegisterSet& needed);
  Result<Value> vector_word(const VectorWord& word);
  Term read(input source, Notation notation = Notation::kDecimal);
  Value is_access_by_ip();

  Graph& graph_;
  Plan& plan_;
  Arch arch_;
  std::span<const EventField> event_fields_;
  std::vector<Value> text_sources_;
};

// Whether the field is compared with quoted names.
[[nodiscard]] bool is_name_field(std::string_view typed);

}  // namespace bpfsamp::query
