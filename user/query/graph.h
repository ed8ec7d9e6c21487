#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

namespace bpfsamp::query {

class Graph;

struct Node {
  enum class Kind { kConstant, kLoad, kOperation };

  Kind kind;
  uint64_t number;  // The constant, the offset into query_frame, or the BPF_ADD, BPF_SUB...
  int left = -1;
  int right = -1;
  uint64_t inputs = 0;  // INPUT_BITs that it depends on.
  int bits = 64;        // The value is below 2^bits.
  int height = 0;
};

// A 64-bit number that is computed for each sample.
struct Value {
  Graph* graph = nullptr;
  int id = -1;

  [[nodiscard]] Node node() const;
  [[nodiscard]] bool is_constant() const { return node().kind == Node::Kind::kConstant; }
  [[nodiscard]] bool is(uint64_t number) const { return is_constant() && node().number == number; }
  [[nodiscard]] Value constant(uint64_t number) const;
};

// Arithmetic on a query_frame. Constants are folded and equal nodes are shared. There are no
// branches, so the verifier has one path to walk and the CPU nothing to mispredict.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value constant(uint64_t number);
  Value load(size_t offset, uint64_t inputs);
  Value apply(int operation, Value left, Value right);

  // Operands come before their users.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }

 private:
  Value intern(const Node& node);
  Value apply_constant(int operation, Value left, uint64_t right);
  Value make_operation(int operation, Value left, Value right);

  std::vector<Node> nodes_;
  std::map<std::tuple<Node::Kind, uint64_t, int, int, uint64_t>, int> ids_;
};

// What a 64-bit BPF instruction computes.
[[nodiscard]] uint64_t compute(int operation, uint64_t left, uint64_t right);
[[nodiscard]] bool is_commutative(int operation);

}  // namespace bpfsamp::query
