#include "metrics/formulas.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace bpfsamp::metrics {
namespace {

struct Operation {
  std::string_view name;
  double (*function)(double, double);
};

double truth(bool holds) { return holds ? 1 : 0; }

constexpr Operation kOperations[] = {
    {"+", [](double a, double b) { return a + b; }},
    {"-", [](double a, double b) { return a - b; }},
    {"*", [](double a, double b) { return a * b; }},
    {"/", [](double a, double b) { return b == 0 ? NAN : a / b; }},
    {"%", [](double a, double b) { return std::fmod(std::trunc(a), std::trunc(b)); }},
    {"<", [](double a, double b) { return truth(a < b); }},
    {">", [](double a, double b) { return truth(a > b); }},
    {"&", [](double a, double b) { return truth(a != 0 && b != 0); }},
    {"|", [](double a, double b) { return truth(a != 0 || b != 0); }},
    {"^", [](double a, double b) { return truth((a != 0) != (b != 0)); }},
    {"min", [](double a, double b) { return std::min(a, b); }},
    {"max", [](double a, double b) { return std::max(a, b); }},
    {"d_ratio", [](double a, double b) { return b == 0 ? 0 : a / b; }},
};

// So that max(x, 0) does not make a number of what was not counted.
double operate(double (*function)(double, double), double left, double right) {
  return std::isnan(left) || std::isnan(right) ? NAN : function(left, right);
}

}  // namespace

Formulas::Node Formulas::add(const Step& step) {
  steps_.push_back(step);
  return steps_.size() - 1;
}

Formulas::Node Formulas::constant(double value) { return add({Step::Kind::kConstant, value}); }

Formulas::Node Formulas::input(size_t index) {
  return add({.kind = Step::Kind::kInput, .input = index});
}

std::optional<Formulas::Node> Formulas::apply(std::string_view operation, Node left, Node right) {
  const auto* found = std::ranges::find(kOperations, operation, &Operation::name);
  if (found == std::end(kOperations)) return std::nullopt;
  if (constant_value(left) && constant_value(right))
    return constant(operate(found->function, steps_[left].value, steps_[right].value));
  return add(
      {.kind = Step::Kind::kOperation, .operation = found->function, .left = left, .right = right});
}

Formulas::Node Formulas::choose(Node condition, Node if_true, Node if_false) {
  return add(
      {.kind = Step::Kind::kChoice, .left = if_true, .right = if_false, .condition = condition});
}

std::optional<double> Formulas::constant_value(Node node) const {
  if (steps_[node].kind != Step::Kind::kConstant) return std::nullopt;
  return steps_[node].value;
}

std::vector<size_t> Formulas::inputs_of(Node node) const {
  std::set<size_t> inputs;
  for (std::set<Node> waiting{node}; !waiting.empty();) {
    const Step& step = steps_[waiting.extract(std::prev(waiting.end())).value()];
    if (step.kind == Step::Kind::kInput) inputs.insert(step.input);
    if (step.kind >= Step::Kind::kOperation) waiting.insert({step.left, step.right});
    if (step.kind == Step::Kind::kChoice) waiting.insert(step.condition);
  }
  return {inputs.begin(), inputs.end()};
}

void Formulas::evaluate(std::span<const double> inputs, std::vector<double>& values) const {
  values.clear();
  for (const Step& step : steps_) {
    switch (step.kind) {
      case Step::Kind::kConstant:
        values.push_back(step.value);
        break;
      case Step::Kind::kInput:
        values.push_back(inputs[step.input]);
        break;
      case Step::Kind::kOperation:
        values.push_back(operate(step.operation, values[step.left], values[step.right]));
        break;
      case Step::Kind::kChoice:
        const double condition = values[step.condition];
        values.push_back(std::isnan(condition) ? NAN
                                               : values[condition != 0 ? step.left : step.right]);
    }
  }
}

}  // namespace bpfsamp::metrics
