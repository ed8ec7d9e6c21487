#include "unwind/derived_cfi.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "unwind/registers.h"
#include "unwind/x86_flow.h"

namespace bpfsamp::unwind {
namespace {

using Evidence = X86Flow::Evidence;

// Finds the places to follow the code from. What is called is a function. What that does not reach
// may be one too, or else a case of a jump table, a landing pad or data.
class FunctionFinder {
 public:
  explicit FunctionFinder(const X86Code& code)
      : listing_(code.bytes, code.address, code.is_32_bit),
        entry_(X86Frame::at_entry(code.is_32_bit)) {
    for (const X86Code::Entry& entry : code.entries) {
      if (entry.address - code.address < listing_.size())
        begin_function(entry.address - code.address, entry.frame, Evidence::kAgainst);
    }
    for (const uint32_t at : listing_.call_targets())
      begin_function(at, entry_, Evidence::kAgainst);
    for_each_unreached([this](uint32_t at) {
      return begin_function(at, entry_,
                            sets_frame_pointer(at) ? Evidence::kAgainst : Evidence::kLikely);
    });
    for_each_unreached([this](uint32_t at) { return continue_function(at); });
  }

  [[nodiscard]] X86Listing& listing() { return listing_; }
  [[nodiscard]] const X86Flow& flow() const { return flow_; }
  [[nodiscard]] bool starts_function(uint32_t at) const {
    return flow_.frame_at(at) != nullptr &&
           (functions_[flow_.function_at(at)].start == at || flow_.is_reached_from_apart(at));
  }

 private:
  struct Function {
    uint32_t start = 0;
    uint32_t end = 0;
    std::optional<X86Frame> at_computed_jump;
  };

  // `attempt` gets each place where unreached code may be entered.
  template <typename Attempt>
  void for_each_unreached(Attempt attempt) {
    bool may_be_entered = true;
    preceding_ = 0;
    at_last_call_ = nullptr;
    for (uint32_t at = 0; at < listing_.size() && !flow_.is_exhausted();) {
      if (flow_.frame_at(at) == nullptr && may_be_entered) {
        const uint32_t code = listing_.skip_padding(at);
        if (std::exchange(at, code) != code) continue;
        attempt(at);
      }
      const X86Step step = listing_.step(at);
      const X86Frame* frame = flow_.frame_at(at);
      if (frame != nullptr) {
        if (preceding_ != flow_.function_at(at)) at_last_call_ = nullptr;
        preceding_ = flow_.function_at(at);
        if (step.may_not_return()) at_last_call_ = frame;
      }
      may_be_entered = frame != nullptr || !step.falls_through() || step.may_not_return() ||
                       step.kind == X86Step::Kind::kPadding;
      // Out of step with the code that has been reached, it must not skip over its start.
      for (const uint32_t end = at++ + step.length;
           at < end && (frame != nullptr || flow_.frame_at(at) == nullptr);)
        ++at;
    }
  }

  bool try_frame(uint32_t at, const X86Frame& frame, uint32_t function, Evidence needed) {
    const X86Flow::Trial trial = flow_.follow(at, frame, function, needed == Evidence::kAgainst);
    if (trial.joined) joined_ = trial.joined;
    if (trial.evidence < std::max(needed, Evidence::kNone)) {
      flow_.undo();
      return false;
    }
    flow_.keep();
    if (function == functions_.size()) functions_.push_back({at});
    Function& owner = functions_[function];
    owner.end = std::max(owner.end, trial.end);
    if (trial.at_computed_jump &&
        (!owner.at_computed_jump || owner.at_computed_jump->height() == 0))
      owner.at_computed_jump = trial.at_computed_jump;
    return true;
  }

  [[nodiscard]] bool is_among_cases(uint32_t at) const {
    return functions_[preceding_].at_computed_jump && at < functions_[preceding_].end;
  }

  [[nodiscard]] bool sets_frame_pointer(uint32_t at) {
    const X86Step push = listing_.step(at);
    if (push.kind != X86Step::Kind::kPush || push.source != kX86Fp ||
        at + push.length >= listing_.size())
      return false;
    const X86Step copy = listing_.step(at + push.length);
    return copy.kind == X86Step::Kind::kCopy && copy.target == kX86Fp && copy.source == kX86Sp &&
           copy.number == 0;
  }

  // An exception arrives in rax, where no function has an argument.
  [[nodiscard]] bool is_landing_pad(uint32_t at) {
    for (int skipped = 0; skipped < 2 && at < listing_.size();
         ++skipped) {  // It may follow an endbr.
      const X86Step step = listing_.step(at);
      if (step.kind != X86Step::Kind::kOther || step.overwrites != 0)
        return step.source == 0 && step.kind != X86Step::Kind::kPush;
      at += step.length;
    }
    return false;
  }

  bool begin_function(uint32_t at, const X86Frame& frame, Evidence needed) {
    if (needed != Evidence::kAgainst && is_landing_pad(at)) return false;
    return flow_.frame_at(at) == nullptr &&
           try_frame(at, frame, is_among_cases(at) ? preceding_ : functions_.size(), needed);
  }

  bool continue_function(uint32_t at) {
    const std::optional<X86Frame> at_jump = functions_[preceding_].at_computed_jump;
    const auto continues = [&](const X86Frame* frame, Evidence needed) {
      return frame != nullptr && try_frame(at, X86Frame(*frame), preceding_, needed);
    };
    const X86Frame* as_case = at_jump ? &*at_jump : nullptr;
    joined_.reset();
    return continues(as_case, is_among_cases(at) ? Evidence::kWeak : Evidence::kLikely) ||
           continues(at_last_call_, Evidence::kProof) ||
           begin_function(at, entry_, Evidence::kLikely) ||
           continues(joined_ ? &*joined_ : nullptr, Evidence::kProof) ||
           (as_case != nullptr && as_case->height() != 0 && continues(as_case, Evidence::kWeak)) ||
           (listing_.is_aligned_as_function(at) && begin_function(at, entry_, Evidence::kWeak));
  }

  X86Listing listing_;
  X86Flow flow_{listing_};
  const X86Frame entry_;
  std::vector<Function> functions_{Function{UINT32_MAX}};
  // Of the code before the present place.
  uint32_t preceding_ = 0;
  const X86Frame* at_last_call_ = nullptr;
  std::optional<X86Frame> joined_;
};

}  // namespace

DerivedCfi::DerivedCfi(const X86Code& code) : address_(code.address), is_32_bit_(code.is_32_bit) {
  static_assert(std::has_unique_object_representations_v<X86Layout>);
  FunctionFinder finder(code);
  absl::flat_hash_map<std::string, uint32_t> numbers;
  const X86Frame* last = nullptr;
  spans_.push_back({});
  for (uint32_t at = 0; at <= code.bytes.size();) {
    const X86Frame* frame = finder.flow().frame_at(at);
    if (frame != std::exchange(last, frame)) {
      const X86Layout layout = frame != nullptr ? frame->layout() : X86Layout{};
      if (layout != layouts_[spans_.back().layout]) {
        const auto [known, is_new] = numbers.try_emplace(
            std::string(reinterpret_cast<const char*>(&layout), sizeof layout), layouts_.size());
        if (is_new) layouts_.push_back(layout);
        spans_.push_back({at, known->second});
      }
    }
    if (finder.starts_function(at)) function_starts_.push_back(at);
    at += frame != nullptr ? finder.listing().step(at).length : 1;
  }
  spans_.shrink_to_fit();
  function_starts_.push_back(code.bytes.size());
}

CfiSpan DerivedCfi::at(uint64_t address) const {
  if (address < address_) return {.end = address_};
  const auto after = std::ranges::upper_bound(spans_, address - address_, {}, &Span::start);
  return {layouts_[after[-1].layout].row(is_32_bit_),
          after == spans_.end() ? UINT64_MAX : address_ + after->start};
}

std::optional<DerivedCfi::Function> DerivedCfi::function_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(function_starts_, address - address_);
  if (after == function_starts_.begin() || after == function_starts_.end()) return std::nullopt;
  return Function{address_ + after[-1], address_ + *after};
}

size_t DerivedCfi::memory() const {
  return sizeof *this + (layouts_.capacity() * sizeof(X86Layout)) + (spans_.size() * sizeof(Span)) +
         (function_starts_.capacity() * sizeof(uint32_t));
}

}  // namespace bpfsamp::unwind
