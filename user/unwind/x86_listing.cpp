#include "unwind/x86_listing.h"

#include <algorithm>

#include "unwind/registers.h"

namespace bpfsamp::unwind {

X86Listing::X86Listing(std::string_view code, uint64_t address, bool is_32_bit)
    : code_(code),
      address_(address),
      is_32_bit_(is_32_bit),
      indexes_(code.size()),
      marks_(code.size()) {
  using Kind = X86Step::Kind;
  std::vector<uint32_t> calls;
  std::vector<std::pair<uint32_t, uint32_t>> jumps;
  for (uint32_t at = 0; at < size();) {
    const X86Step here = step(at);
    if (here.may_not_return()) calls.push_back(at);
    if (const std::optional<uint32_t> to = target(at); to && here.kind == Kind::kCall) {
      if (!is_call_target(*to)) call_targets_.push_back(*to);
      marks_[*to] |= kCalled;
    } else if (to) {
      jumps.emplace_back(at, *to);
    }
    at = here.falls_through() ? at + here.length : skip_padding(at + here.length);
  }
  std::ranges::sort(call_targets_);
  for (const auto& [from, to] : jumps)
    marks_[to] |= kJumpedTo | (are_apart(from, to) ? kJumpedToFromApart : 0);
  for (const uint32_t call : calls) {
    const uint32_t next = call + step(call).length;
    if (is_call_target(next) || is_call_target(skip_padding(next)))
      ending_callees_.insert(callee(call));
  }
  const auto aligned =
      std::ranges::count_if(call_targets_, [this](uint32_t at) { return is_aligned(at); });
  aligns_functions_ = aligned * 2 > std::ssize(call_targets_);
}

X86Step X86Listing::step(uint32_t at) {
  if (indexes_[at] == 0) {
    indexes_[at] = steps_.size();
    steps_.push_back(X86Step::decode(code_.substr(at), is_32_bit_));
  }
  return steps_[indexes_[at]];
}

int64_t X86Listing::callee(uint32_t call) {
  const X86Step here = step(call);
  return here.number == 0 ? INT64_MIN + call : int64_t{call} + here.length + here.number;
}

bool X86Listing::calls_thunk(uint32_t call) {
  const uint32_t next = call + step(call).length;
  // The distance to the global offset table is added at once.
  return is_32_bit_ && next < size() && step(next).kind == X86Step::Kind::kCopy &&
         step(next).source == step(next).target && step(next).target != kX86Sp;
}

std::optional<uint32_t> X86Listing::target(uint32_t at) {
  const X86Step here = step(at);
  const bool is_direct_call = here.kind == X86Step::Kind::kCall && here.number != 0;
  if (here.kind != X86Step::Kind::kBranch && here.kind != X86Step::Kind::kJump && !is_direct_call)
    return std::nullopt;
  const int64_t to = int64_t{at} + here.length + here.number;
  return to >= 0 && to < size() ? std::optional<uint32_t>(to) : std::nullopt;
}

uint32_t X86Listing::skip_padding(uint32_t at) {
  constexpr char kBreakpoint = '\xcc';
  while (at < size()) {
    if (code_[at] == 0 || code_[at] == kBreakpoint) {
      ++at;
    } else if (const X86Step here = step(at); here.kind == X86Step::Kind::kPadding) {
      at += here.length;
    } else {
      break;
    }
  }
  return at;
}

uint32_t X86Listing::next_call_target(uint32_t at) const {
  const auto next = std::ranges::upper_bound(call_targets_, at);
  return next == call_targets_.end() ? size() : *next;
}

bool X86Listing::are_apart(uint32_t one, uint32_t other) const {
  return next_call_target(std::min(one, other)) <= std::max(one, other);
}

}  // namespace bpfsamp::unwind
