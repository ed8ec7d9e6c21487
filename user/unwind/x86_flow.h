#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "unwind/x86_frame.h"
#include "unwind/x86_listing.h"

namespace bpfsamp::unwind {

// Carries a frame from one place along every way that control can take, on trial: the result is
// either kept or undone. The difficulty is that nothing says which calls never return. So all are
// taken to return, and where that leads to a contradiction, the likeliest is ruled out.
class X86Flow {
 public:
  // How much speaks for the frame that a trial began with.
  enum class Evidence : uint8_t {
    kAgainst,
    kNone,
    kWeak,    // It jumps away with sp as it was.
    kLikely,  // It has a prologue, or its calls have sp aligned.
    kProof,   // It returns, or joins known code with the same frame.
  };
  struct Trial {
    Evidence evidence = Evidence::kNone;
    uint32_t end = 0;  // Of the code that it reached, short of the next function.
    std::optional<X86Frame> at_computed_jump;
    std::optional<X86Frame> joined;  // Of known code that it reached with sp as it was.
  };

  explicit X86Flow(X86Listing& listing);

  // `function` is the caller's number for it. With `is_certain`, contradictions are borne.
  [[nodiscard]] Trial follow(uint32_t start, const X86Frame& frame, uint32_t function,
                             bool is_certain);
  void keep();
  void undo();

  // Null unless an instruction that has been reached starts there.
  [[nodiscard]] const X86Frame* frame_at(uint32_t at) const;
  [[nodiscard]] uint32_t function_at(uint32_t at) const { return node(at).function; }
  // Whether it was first reached by a jump from another function's code.
  [[nodiscard]] bool is_reached_from_apart(uint32_t at) const {
    return node(at).is_reached_from_apart;
  }
  [[nodiscard]] bool is_exhausted() const { return steps_left_ == 0; }

 private:
  struct Node {
    uint32_t frame = 0;
    uint32_t function = 0;
    uint32_t segment : 31 = 0;
    uint32_t is_reached_from_apart : 1 = 0;
  };
  // The code that is reached by taking one more call to return.
  struct Segment {
    uint32_t call = 0;
    uint32_t parent = 0;
    uint32_t frame = 0;  // At the call.
    bool is_doubtful = false;
    bool follows_misaligned_call = false;
    bool loses_alignment = false;
    bool is_confirmed = false;  // It, or what follows it, has joined code from before its call.
    bool leads_to_proof = false;
    bool has_own_proof = false;
  };
  struct Edge {
    uint32_t to = 0;
    uint32_t frame = 0;
    uint32_t segment = 0;
    enum : uint8_t { kOnward, kFromApart, kReturn } kind = kOnward;
  };

  [[nodiscard]] const Node& node(uint32_t at) const;
  [[nodiscard]] bool explore(uint32_t start, const X86Frame& frame);
  [[nodiscard]] bool arrive(const Edge& edge);
  [[nodiscard]] bool join(const Edge& edge, Node& known);
  void leave(const Edge& arrival);
  [[nodiscard]] bool may_be_blamed(uint32_t segment, const X86Frame& start) const;
  void judge(uint32_t at, const X86Step& step, const Node& here);
  void queue_return(uint32_t call, uint32_t frame_after);
  void confirm(uint32_t segment, uint32_t since);
  void prove(uint32_t segment);
  [[nodiscard]] bool blame_unconfirmed();
  void contradict(uint32_t segment, uint32_t other_segment = 0);
  void support(Evidence evidence) { trial_.evidence = std::max(trial_.evidence, evidence); }
  [[nodiscard]] uint32_t add(const X86Frame& frame);

  X86Listing& listing_;
  std::vector<Node> nodes_;  // By the listing's index.
  std::deque<X86Frame> frames_{X86Frame()};
  uint32_t kept_frames_ = 1;
  size_t steps_left_;
  absl::flat_hash_set<int64_t> returning_;  // Callees that need no other call to return first.

  // Of the present trial.
  Trial trial_;
  uint32_t start_ = 0;
  uint32_t limit_ = 0;
  uint32_t function_ = 0;
  std::vector<uint32_t> reached_;
  std::vector<Segment> segments_;
  std::vector<Edge> edges_;
  std::vector<Edge> returns_;
  std::vector<Edge> doubtful_returns_;
  absl::flat_hash_set<int64_t> ruled_out_;  // Callees.
  std::optional<uint32_t> culprit_;         // A segment. Set by a contradiction.
  bool bears_contradictions_ = false;
  bool has_misaligned_call_ = false;
  bool uses_callers_registers_ = false;
};

}  // namespace bpfsamp::unwind
