#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace bpfsamp::metrics {

// Any number of formulas over the same inputs, with perf's arithmetic. What has no value is NaN.
class Formulas {
 public:
  using Node = uint32_t;

  [[nodiscard]] Node constant(double value);
  [[nodiscard]] Node input(size_t index);
  // Empty unless `operation` is an operator or a function of two numbers.
  [[nodiscard]] std::optional<Node> apply(std::string_view operation, Node left, Node right);
  [[nodiscard]] Node choose(Node condition, Node if_true, Node if_false);

  [[nodiscard]] std::optional<double> constant_value(Node node) const;
  // Ascending.
  [[nodiscard]] std::vector<size_t> inputs_of(Node node) const;
  [[nodiscard]] size_t size() const { return steps_.size(); }
  // Sets the value of each node.
  void evaluate(std::span<const double> inputs, std::vector<double>& values) const;

 private:
  // Its operands come before it.
  struct Step {
    enum class Kind { kConstant, kInput, kOperation, kChoice };

    Kind kind;
    double value = 0;
    size_t input = 0;
    double (*operation)(double, double) = nullptr;
    Node left = 0;
    Node right = 0;
    Node condition = 0;
  };

  Node add(const Step& step);

  std::vector<Step> steps_;
};

}  // namespace bpfsamp::metrics
