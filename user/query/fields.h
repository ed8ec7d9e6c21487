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
  Fields(Graph& graph, Plan& plan, Arch arch) : graph_(graph), plan_(plan), arch_(arch) {}

  [[nodiscard]] Result<Term> find(std::string_view typed);
  // The outcome of a test, as an integer.
  [[nodiscard]] Result<Term> verdict(const NameTest& test);

 private:
  Result<Term> find_scalar(const std::string& name);
  Result<Term> find_vector(const std::string& name, RegisterSet& needed);
  Result<Value> vector_word(const VectorWord& word);
  Term read(input source, Notation notation = Notation::kDecimal);
  Value presence(input source);
  Value is_access_by_ip();

  Graph& graph_;
  Plan& plan_;
  Arch arch_;
};

// Whether the field is compared with quoted names.
[[nodiscard]] bool is_name_field(std::string_view typed);

}  // namespace bpfsamp::query
