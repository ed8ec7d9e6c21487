#include "metrics/binder.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "base/text.h"
#include "events/unknown_event.h"
#include "metrics/constants.h"

namespace bpfsamp::metrics {
namespace {

using query::Token;

// "cpu@INST_RETIRED.ANY\,cmask\=1@k" gives "cpu/inst_retired.any,cmask=1/k". Modifiers keep their
// case.
std::string spec_of(std::string_view name) {
  const std::string spec = absl::StrReplaceAll(std::string(name), {{"@", "/"}, {"\\", ""}});
  const size_t modifiers = std::min(spec.find_last_of("/:"), spec.size());
  return lower_case(spec.substr(0, modifiers)) + spec.substr(modifiers);
}

}  // namespace

Result<Binder::Bound> Binder::bind_any(const Definition& definition) {
  std::vector<Error> errors;
  for (const Definition& each : definitions_) {
    if (!each.is_for_this_cpu || each.metric.name != definition.metric.name ||
        each.pmu != definition.pmu || each.is_built_in < definition.is_built_in)
      continue;
    const Node node = bind(each);
    if (node) return Bound{&each, *node};
    errors.push_back(node.error());
  }
  // Built-in parts have a formula for each maker's CPUs, and another maker's error would mislead.
  if (!errors.empty() && (definition.is_shown() || machine_.cores().empty()))
    return Unexpected(errors.front());
  return unsupported(
      mistake(fmt::format("this CPU ({}) lacks the events for it", machine_.cpu().text),
              "`bpfsamp list metric` shows the metrics that it has"));
}

Binder::Node Binder::bind(const Definition& definition) {
  if (depth_ > query::kMaxNesting)
    return mistake(
        fmt::format("metrics refer to each other more than {} deep", query::kMaxNesting));
  const auto [place, is_new] = bound_.try_emplace(
      &definition, mistake(fmt::format("'{}' is defined by itself", definition.metric.name)));
  if (is_new) {
    ++depth_;
    place->second = bind_formula(definition);
    --depth_;
  }
  return place->second;
}

Binder::Node Binder::bind_formula(const Definition& definition) {
  const std::string subject = fmt::format("the formula of '{}'", definition.metric.name);
  const std::vector<Token> postfix =
      TRY(query::parse_formula({subject, definition.metric.formula}));
  std::vector<Operand> stack;
  for (const Token& token : postfix) {
    Operand result{bind_token(token, std::span(stack).last(token.operands), definition), &token};
    stack.resize(stack.size() - token.operands);
    stack.push_back(std::move(result));
  }
  return stack.back().node;
}

Binder::Node Binder::bind_token(const Token& token, std::span<const Operand> operands,
                                const Definition& within) {
  switch (token.kind) {
    case Token::Kind::kNumber:
      return formulas.constant(std::strtod(token.text.c_str(), nullptr));
    case Token::Kind::kField:
      return bind_name(token.text, within);
    case Token::Kind::kUnary:
      return *formulas.apply("-", formulas.constant(0), TRY(operands[0].node));
    case Token::Kind::kChoice: {
      const Formulas::Node condition = TRY(operands[1].node);
      if (const auto known = formulas.constant_value(condition))
        return operands[*known != 0 ? 0 : 2].node;
      const Formulas::Node if_true = TRY(operands[0].node);
      return formulas.choose(condition, if_true, TRY(operands[2].node));
    }
    default:
      return bind_call(token, operands);
  }
}

Binder::Node Binder::bind_call(const Token& token, std::span<const Operand> operands) {
  if (operands.size() == 2) {
    const Formulas::Node left = TRY(operands[0].node);
    if (const auto node = formulas.apply(token.text, left, TRY(operands[1].node))) return *node;
  } else if (operands.size() == 1 && token.text == "has_event") {
    return formulas.constant(operands[0].node ? 1 : 0);
  } else if (operands.size() == 1 && token.text == "source_count") {
    TRY(operands[0].node);
    return formulas.constant(1);
  } else if (operands.size() == 1 && token.text == "strcmp_cpuid_str") {
    const events::MapfileRow row{.pattern = spec_of(operands[0].token->text), .table = "this"};
    return formulas.constant(TRY(events::match_cpuid(machine_.cpu(), {row})).empty() ? 0 : 1);
  }
  return mistake(
      fmt::format("there is no function {}() of {} arguments", token.text, operands.size()));
}

Binder::Node Binder::bind_name(const std::string& name, const Definition& within) {
  const std::string spec = spec_of(name);
  if (spec == "nan") return formulas.constant(NAN);
  if (spec == "#core_wide" || spec == "#target_cpu")
    return formulas.constant(has_whole_cores_ ? 1 : 0);
  if (spec.starts_with('#')) {
    if (const auto value = machine_constant(spec, machine_)) return formulas.constant(*value);
    return unsupported(mistake(fmt::format("this machine does not tell its {}", spec)));
  }
  for (const Definition& other : definitions_) {
    // Some metrics have the name of the event that they show.
    if (other.metric.name == spec && other.pmu == within.pmu &&
        other.is_built_in == within.is_built_in && &other != &within)
      return TRY(bind_any(other)).node;
  }
  if (within.pmu.empty() || spec.find('/') != std::string::npos) return bind_event(spec);
  const auto [event, modifiers] = events::split_prefix(spec);
  const Node on_pmu = bind_event(fmt::format("{}/{}/{}", within.pmu, event, modifiers));
  return on_pmu ? on_pmu : bind_event(spec);
}

Binder::Node Binder::bind_event(const std::string& spec) {
  const auto [place, is_new] = events_.try_emplace(spec, 0);
  if (!is_new) return place->second;
  if (Status usable = spec == kDuration ? Status{} : check_event(spec); !usable) {
    usable.error().cause =
        fmt::format("it needs the event '{:.200}': {}", spec, usable.error().cause);
    return place->second = unsupported(Unexpected(usable.error()));
  }
  inputs.push_back(spec);
  return place->second = formulas.input(inputs.size() - 1);
}

Status Binder::check_event(const std::string& spec) {
  const std::vector<events::Spec> parsed = TRY(events::parse_specs(spec));
  if (parsed.size() != 1) return mistake("that is not one event");
  if (spec.ends_with('R'))
    return mistake("the table has no mean latency for it, and only samples could tell");
  // A machine may lack the PMU altogether.
  const std::string pmu = spec.substr(0, spec.find('/'));
  if (pmu != spec && !pmu.starts_with("cpu") && !pmu.starts_with("arm") && pmu != "msr" &&
      pmu != "software")
    return events::uncore_error();
  TRY(resolver_.resolve(parsed[0]));
  return {};
}

}  // namespace bpfsamp::metrics
