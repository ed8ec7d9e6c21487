#pragma once

#include <span>
#include <string_view>

#include "base/result.h"
#include "query/fields.h"
#include "query/graph.h"
#include "query/syntax.h"
#include "query/term.h"

namespace bpfsamp::query {

// Checks the types of an expression and builds its value in the graph.
class Translator {
 public:
  // Both must outlive it.
  Translator(Graph& graph, Fields& fields) : graph_(graph), fields_(fields) {}

  enum class Use { kFilter, kKey, kHistogram, kWeight };
  [[nodiscard]] Result<Term> translate(const Source& source, const Expression& expression, Use use);

 private:
  Result<Term> apply(const Token& token, std::span<Term> operands);
  Result<Term> for_use(const Term& term, Use use);
  Result<Term> integer(const Term& term);
  Result<Term> call(const std::string& function, const Term& argument);
  Result<Term> unary(char sign, Term operand);
  Result<Term> binary(std::string_view sign, const Term& left, const Term& right);
  Result<Term> chain(bool any, std::span<Term> operands);
  Result<Term> choice(std::span<Term> operands);

  Graph& graph_;
  Fields& fields_;
};

}  // namespace bpfsamp::query
