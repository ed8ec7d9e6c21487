#include "query/graph.h"

#include <linux/bpf.h>

#include <algorithm>
#include <bit>

namespace bpfsamp::query {
namespace {

int bits_of_result(int operation, const Node& left, const Node& right) {
  const bool constant = right.kind == Node::Kind::kConstant;
  const int shift = static_cast<int>(right.number & 63);
  switch (operation) {
    case BPF_ADD:
      return std::max(left.bits, right.bits) + 1;
    case BPF_MUL:
      return left.bits + right.bits - (std::min(left.bits, right.bits) == 1 ? 1 : 0);
    case BPF_DIV:
    case BPF_MOD:
      return left.bits;
    case BPF_AND:
      return std::min(left.bits, right.bits);
    case BPF_OR:
    case BPF_XOR:
      return std::max(left.bits, right.bits);
    case BPF_LSH:
      return constant ? left.bits + shift : 64;
    case BPF_RSH:
      return constant ? std::max(0, left.bits - shift) : left.bits;
    default:
      return 64;
  }
}

}  // namespace

uint64_t compute(int operation, uint64_t left, uint64_t right) {
  switch (operation) {
    case BPF_ADD:
      return left + right;
    case BPF_SUB:
      return left - right;
    case BPF_MUL:
      return left * right;
    case BPF_DIV:
      return right == 0 ? 0 : left / right;
    case BPF_MOD:
      return right == 0 ? left : left % right;
    case BPF_AND:
      return left & right;
    case BPF_OR:
      return left | right;
    case BPF_XOR:
      return left ^ right;
    case BPF_LSH:
      return left << (right & 63);
    case BPF_RSH:
      return left >> (right & 63);
    case BPF_ARSH:
      return static_cast<int64_t>(left) >> (right & 63);
    default:  // BPF_MOV
      return right;
  }
}

bool is_commutative(int operation) {
  return operation == BPF_ADD || operation == BPF_MUL || operation == BPF_AND ||
         operation == BPF_OR || operation == BPF_XOR;
}

Node Value::node() const { return graph->nodes()[id]; }
Value Value::constant(uint64_t number) const { return graph->constant(number); }

Value Graph::constant(uint64_t number) {
  return intern({.kind = Node::Kind::kConstant,
                 .number = number,
                 .bits = static_cast<int>(std::bit_width(number))});
}

Value Graph::load(size_t offset, uint64_t inputs) {
  return intern({.kind = Node::Kind::kLoad, .number = offset, .inputs = inputs});
}

Value Graph::apply(int operation, Value left, Value right) {
  if (left.is_constant() && right.is_constant()) {
    return constant(compute(operation, left.node().number, right.node().number));
  }
  if (is_commutative(operation) && left.is_constant()) std::swap(left, right);
  if (right.is_constant()) return apply_constant(operation, left, right.node().number);
  if (left.id == right.id && (operation == BPF_AND || operation == BPF_OR)) return left;
  return make_operation(operation, left, right);
}

// Besides saving work, this removes the division by a constant 0, which the verifier refuses.
Value Graph::apply_constant(int operation, Value left, uint64_t right) {
  const Node node = left.node();
  if (right == 0) {
    const bool gives_zero = operation == BPF_MUL || operation == BPF_DIV || operation == BPF_AND;
    return gives_zero ? constant(0) : left;
  }
  if (std::has_single_bit(right)) {
    if (operation == BPF_MUL) return apply_constant(BPF_LSH, left, std::countr_zero(right));
    if (operation == BPF_DIV) return apply_constant(BPF_RSH, left, std::countr_zero(right));
    if (operation == BPF_MOD) return apply_constant(BPF_AND, left, right - 1);
  }
  if (std::countr_one(right) >= node.bits) {
    if (operation == BPF_AND) return left;
    if (operation == BPF_OR) return constant(right);
  }
  if (is_commutative(operation) && node.kind == Node::Kind::kOperation &&
      node.number == static_cast<uint64_t>(operation) &&
      nodes_[node.right].kind == Node::Kind::kConstant) {
    return apply_constant(operation, {this, node.left},
                          compute(operation, nodes_[node.right].number, right));
  }
  return make_operation(operation, left, constant(right));
}

Value Graph::make_operation(int operation, Value left, Value right) {
  const Node a = left.node();
  const Node b = right.node();
  const int bits = std::min(64, bits_of_result(operation, a, b));
  if (bits == 0) return constant(0);
  return intern({Node::Kind::kOperation, static_cast<uint64_t>(operation), left.id, right.id,
                 a.inputs | b.inputs, bits, std::max(a.height, b.height) + 1});
}

Value Graph::intern(const Node& node) {
  const auto [entry, is_new] =
      ids_.try_emplace({node.kind, node.number, node.left, node.right, node.inputs},
                       static_cast<int>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return {this, entry->second};
}

}  // namespace bpfsamp::query
