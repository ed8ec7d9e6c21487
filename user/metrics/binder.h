#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "events/resolver.h"
#include "metrics/catalog.h"
#include "metrics/formulas.h"
#include "query/syntax.h"

namespace bpfsamp::metrics {

// The input for the seconds that a result covers.
inline constexpr std::string_view kDuration = "duration_time";

// Turns definitions into formulas over this machine's events. A branch that the machine rules out
// needs none.
class Binder {
 public:
  // `machine` and `definitions` must outlive it. With `has_whole_cores`, each row has the work of
  // all threads of its cores.
  Binder(events::Machine& machine, std::span<const Definition> definitions, bool has_whole_cores)
      : machine_(machine),
        resolver_(machine),
        definitions_(definitions),
        has_whole_cores_(has_whole_cores) {}

  struct Bound {
    const Definition* definition;
    Formulas::Node node;
  };
  // The first of the namesakes of `definition` that can be evaluated, or the first one's error.
  [[nodiscard]] Result<Bound> bind_any(const Definition& definition);

  Formulas formulas;
  std::vector<std::string> inputs;  // Events as for -e, and kDuration.

 private:
  using Node = Result<Formulas::Node>;
  // An error counts only if its operand is used.
  struct Operand {
    Node node;
    const query::Token* token;
  };

  Node bind(const Definition& definition);
  Node bind_formula(const Definition& definition);
  Node bind_token(const query::Token& token, std::span<const Operand> operands,
                  const Definition& within);
  Node bind_call(const query::Token& token, std::span<const Operand> operands);
  Node bind_name(const std::string& name, const Definition& within);
  Node bind_event(const std::string& spec);
  Status check_event(const std::string& spec);

  events::Machine& machine_;
  events::Resolver resolver_;
  std::span<const Definition> definitions_;
  bool has_whole_cores_;
  std::map<const Definition*, Node> bound_;
  std::map<std::string, Node> events_;
  int depth_ = 0;
};

}  // namespace bpfsamp::metrics
