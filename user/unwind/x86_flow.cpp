#include "unwind/x86_flow.h"

#include <algorithm>

namespace bpfsamp::unwind {
namespace {

constexpr size_t kStepsPerInstruction = 16;  // Real code takes 2 or 3.
constexpr size_t kMaxRuledOut = 24;
constexpr int kMaxBlamedDepth = 64;

}  // namespace

X86Flow::X86Flow(X86Listing& listing)
    : listing_(listing), steps_left_((listing.count() + 256) * kStepsPerInstruction) {}

const X86Flow::Node& X86Flow::node(uint32_t at) const {
  static constexpr Node kUnreached;
  const uint32_t index = listing_.index(at);
  return index < nodes_.size() ? nodes_[index] : kUnreached;
}

const X86Frame* X86Flow::frame_at(uint32_t at) const {
  return node(at).frame == 0 ? nullptr : &frames_[node(at).frame];
}

uint32_t X86Flow::add(const X86Frame& frame) {
  frames_.push_back(frame);
  return frames_.size() - 1;
}

void X86Flow::keep() {
  if (segments_[0].has_own_proof && listing_.is_call_target(start_)) returning_.insert(start_);
  reached_.clear();
  kept_frames_ = frames_.size();
}

void X86Flow::undo() {
  for (const uint32_t index : reached_) nodes_[index] = {};
  reached_.clear();
  frames_.resize(kept_frames_);
}

X86Flow::Trial X86Flow::follow(uint32_t start, const X86Frame& frame, uint32_t function,
                               bool is_certain) {
  start_ = start;
  limit_ = listing_.next_call_target(start);
  function_ = function;
  ruled_out_.clear();
  bears_contradictions_ = false;
  while (!explore(start, frame)) {
    const uint32_t culprit = culprit_.value_or(0);
    undo();
    if (is_exhausted() || ruled_out_.size() == kMaxRuledOut ||
        (!is_certain && !may_be_blamed(culprit, frame))) {
      return {.evidence = Evidence::kAgainst, .joined = trial_.joined};
    }
    if (culprit != 0) ruled_out_.insert(listing_.callee(segments_[culprit].call));
    bears_contradictions_ |= culprit == 0;
  }
  // So looks code from within a function, if it is taken for the start of one.
  const bool is_odd = has_misaligned_call_ || uses_callers_registers_;
  if (is_odd && trial_.evidence != Evidence::kProof) trial_.evidence = Evidence::kNone;
  if (has_misaligned_call_ && uses_callers_registers_ && !segments_[0].has_own_proof)
    trial_.evidence = Evidence::kNone;
  return trial_;
}

// Else a wrong frame could be excused by cutting off all that speaks against it.
bool X86Flow::may_be_blamed(uint32_t segment, const X86Frame& start) const {
  return segment != 0 && !segments_[segment].follows_misaligned_call &&
         (segments_[segment].is_doubtful || start.height() == 0);
}

// Returns come last, so that they meet whatever is more certain.
bool X86Flow::explore(uint32_t start, const X86Frame& frame) {
  trial_ = {.end = start};
  culprit_.reset();
  has_misaligned_call_ = uses_callers_registers_ = false;
  segments_.assign(1, {.frame = add(frame)});
  edges_.assign(1, {start, segments_[0].frame});
  returns_.clear();
  doubtful_returns_.clear();
  while (!culprit_) {
    std::vector<Edge>& queue = !edges_.empty()     ? edges_
                               : !returns_.empty() ? returns_
                                                   : doubtful_returns_;
    if (queue.empty()) return !blame_unconfirmed();
    if (is_exhausted()) return false;
    --steps_left_;
    const Edge edge = queue.back();
    queue.pop_back();
    if (arrive(edge)) leave(edge);
  }
  return false;
}

// The frame has held up through the calls that led from the segment `since` to this one.
void X86Flow::confirm(uint32_t segment, uint32_t since) {
  for (int depth = 0; segment > since && depth < kMaxBlamedDepth;
       segment = segments_[segment].parent, ++depth)
    segments_[segment].is_confirmed = true;
}

void X86Flow::prove(uint32_t segment) {
  segments_[segment].has_own_proof = true;
  support(Evidence::kProof);
  for (; segment != 0 && !segments_[segment].leads_to_proof; segment = segments_[segment].parent)
    segments_[segment].leads_to_proof = true;
}

bool X86Flow::blame_unconfirmed() {
  const auto found = std::ranges::find_if(segments_, [](const Segment& each) {
    return each.loses_alignment && !each.is_confirmed && !each.leads_to_proof;
  });
  if (found == segments_.end() || bears_contradictions_) return false;
  culprit_ = found - segments_.begin();
  return true;
}

void X86Flow::contradict(uint32_t segment, uint32_t other_segment) {
  if (culprit_) return;
  for (const uint32_t last : {segment, other_segment}) {
    int depth = 0;
    for (uint32_t each = last; each != 0 && depth++ < kMaxBlamedDepth;
         each = segments_[each].parent) {
      if (!segments_[each].is_doubtful) continue;
      culprit_ = each;
      return;
    }
  }
  if (!bears_contradictions_) culprit_ = segment != 0 ? segment : other_segment;
}

// True if the instruction there has a new frame.
bool X86Flow::arrive(const Edge& edge) {
  if (edge.to >= listing_.size()) return false;
  if (edge.to != start_ && listing_.is_call_target(edge.to)) {
    const std::optional<int32_t> height = frames_[edge.frame].height();
    if (height == 0 && edge.kind != Edge::kReturn) prove(edge.segment);
    if (height.value_or(0) != 0) contradict(edge.segment);
    return false;
  }
  std::ignore = listing_.step(edge.to);
  nodes_.resize(listing_.count());
  Node& known = nodes_[listing_.index(edge.to)];
  if (known.frame != 0) return join(edge, known);
  known = {edge.frame, function_, edge.segment, edge.kind == Edge::kFromApart};
  reached_.push_back(listing_.index(edge.to));
  if (edge.to < limit_) trial_.end = std::max(trial_.end, edge.to);
  return true;
}

bool X86Flow::join(const Edge& edge, Node& known) {
  const X86Frame& frame = frames_[edge.frame];
  const X86Frame::Match match = frames_[known.frame].match(frame);
  const bool is_kept = known.frame < kept_frames_;
  if (edge.kind == Edge::kReturn && (is_kept || match != X86Frame::Match::kSame)) return false;
  if (match == X86Frame::Match::kDifferent) contradict(edge.segment, is_kept ? 0 : known.segment);
  if (match == X86Frame::Match::kSame && is_kept) prove(edge.segment);
  if (match == X86Frame::Match::kSame && !is_kept) confirm(edge.segment, known.segment);
  if (is_kept) {
    if (frame.height() && frame.height() == frames_[segments_[0].frame].height())
      trial_.joined = frames_[known.frame];
    return false;
  }
  X86Frame common = frames_[known.frame];
  if (!common.meet(frame)) return false;
  known.frame = add(common);
  return true;
}

void X86Flow::leave(const Edge& arrival) {
  using Kind = X86Step::Kind;
  const uint32_t at = arrival.to;
  const X86Step step = listing_.step(at);
  const Node here = node(at);
  judge(at, step, here);
  const std::optional<X86Frame> changed = frames_[here.frame].after(step);
  const uint32_t after = changed ? add(*changed) : here.frame;
  if (step.may_not_return()) return queue_return(at, after);
  if ((step.kind == Kind::kPush || step.kind == Kind::kStore) && changed &&
      changed->has_saved_registers() && !frames_[segments_[0].frame].has_saved_registers() &&
      listing_.is_aligned_as_function(start_))
    support(Evidence::kLikely);
  if (const std::optional<uint32_t> target = listing_.target(at)) {
    edges_.push_back({*target, after, here.segment,
                      listing_.are_apart(at, *target) ? Edge::kFromApart : Edge::kOnward});
  }
  if (!step.falls_through()) return;
  const bool still_returns = step.kind == Kind::kPadding && arrival.kind == Edge::kReturn;
  edges_.push_back(
      {at + step.length, after, here.segment, still_returns ? Edge::kReturn : Edge::kOnward});
}

void X86Flow::judge(uint32_t at, const X86Step& step, const Node& here) {
  using Kind = X86Step::Kind;
  const X86Frame& frame = frames_[here.frame];
  const std::optional<int32_t> height = frame.height();
  const auto is_as_at_start = [&] {
    return frame.match(frames_[segments_[0].frame]) == X86Frame::Match::kSame;
  };
  uses_callers_registers_ |= (step.reads & frame.callers_registers()) != 0;
  switch (step.kind) {
    case Kind::kInvalid:
      return contradict(here.segment);
    case Kind::kReturn:
    case Kind::kTailJump:
      if (height == 0) prove(here.segment);
      if (height.value_or(0) != 0) contradict(here.segment);
      return;
    case Kind::kComputedJump:
      if (frame.holds_return_address(step.source)) return;
      if (is_as_at_start()) support(Evidence::kWeak);
      if (!trial_.at_computed_jump || trial_.at_computed_jump->height() == 0)
        trial_.at_computed_jump = frame;
      return;
    case Kind::kJump:
      if (height == 0 && !listing_.target(at) &&
          frame.layout() == frames_[segments_[0].frame].layout())
        support(Evidence::kWeak);
      return;
    case Kind::kCall:
      break;
    default:
      return;
  }
  if (height.value_or(0) < 0) return contradict(here.segment);
  if (frame.is_aligned() == true) support(Evidence::kLikely);
  if (frame.is_aligned() != false || listing_.calls_thunk(at)) return;
  has_misaligned_call_ = true;
  // So looks a function's first call to one who has run into it from another.
  Segment& segment = segments_[here.segment];
  if (here.segment != 0 && !segment.follows_misaligned_call &&
      frames_[segment.frame].is_aligned() == true &&
      listing_.step(segment.call).kind == Kind::kCall)
    segment.loses_alignment = segment.is_doubtful = true;
}

void X86Flow::queue_return(uint32_t call, uint32_t frame_after) {
  const X86Step step = listing_.step(call);
  const uint32_t next = call + step.length;
  const uint32_t code = listing_.skip_padding(next);
  // Within a function, only what is jumped to is aligned.
  const bool meets_function =
      code > next + 1 && listing_.is_aligned(code) && !listing_.is_jump_target(code);
  if (meets_function || listing_.ends_function(call) || listing_.is_jumped_to_from_apart(next) ||
      ruled_out_.contains(listing_.callee(call)))
    return;
  const bool is_sure = returning_.contains(listing_.callee(call));
  const bool is_doubtful = !is_sure && listing_.is_jump_target(code);
  const bool is_misaligned = step.kind == X86Step::Kind::kCall &&
                             frame_at(call)->is_aligned() == false && !listing_.calls_thunk(call);
  const uint32_t parent = node(call).segment;
  segments_.push_back({call, parent, node(call).frame, is_doubtful,
                       is_misaligned || segments_[parent].follows_misaligned_call});
  (is_doubtful ? doubtful_returns_ : returns_)
      .push_back({next, frame_after, static_cast<uint32_t>(segments_.size() - 1),
                  is_sure ? Edge::kOnward : Edge::kReturn});
}

}  // namespace bpfsamp::unwind
