#include "host/layout.h"

#include <algorithm>

namespace bpfsamp::host {
namespace {

constexpr size_t kMaxReplaced = 4096;

bool holds(const Piece& piece, uint64_t address) {
  return piece.start <= address && address < piece.end;
}

// The same inode is not enough to tell that code is the same: the file may have been rewritten.
bool has_same_content(const Mapping& old, const Mapping& added) {
  return old.name == added.name && (old.inode == 0 || !added.executable) &&
         old.inode == added.inode;
}

}  // namespace

void Layout::count(const Piece& piece, int sign) {
  constexpr size_t kBytesPerPiece = 256;
  const size_t change = (kBytesPerPiece + piece.source->mapping.name.size()) * sign;
  bytes_ += change;
  total_bytes_ += change;
}

void Layout::add(Piece piece) {
  if (piece.start >= piece.end) return;
  count(piece, 1);
  const uint64_t end = piece.end;
  present_.emplace(end, std::move(piece));
}

bool Layout::insert(const std::shared_ptr<Source>& source) {
  const Mapping& mapping = source->mapping;
  Piece added{mapping.start, mapping.end, mapping.time_ns, source};
  bool changes = false;
  for (auto at = present_.upper_bound(added.start);
       at != present_.end() && at->second.start < added.end;) {
    const Piece old = std::move(at->second);
    at = present_.erase(at);
    count(old, -1);
    add({old.start, added.start, old.since_ns, old.source});
    add({added.end, old.end, old.since_ns, old.source});
    if (source->origins.empty() && is_anonymous(mapping)) {
      source->origins = is_anonymous(old.source->mapping) ? old.source->origins
                                                          : std::vector{old.source->mapping};
    }
    if (has_same_content(old.source->mapping, mapping)) continue;
    changes = true;
    past_.push_back(
        {{std::max(old.start, added.start), std::min(old.end, added.end), old.since_ns, old.source},
         mapping.time_ns});
    count(old, 1);
  }
  add(std::move(added));
  while (past_.size() > kMaxReplaced) forget_oldest();
  return changes;
}

void Layout::underlay(const Mapping& mapping, std::vector<Mapping> origins) {
  const auto source =
      std::make_shared<Source>(Source{.mapping = mapping, .origins = std::move(origins)});
  uint64_t start = mapping.start;
  for (auto at = present_.upper_bound(start);
       at != present_.end() && at->second.start < mapping.end; ++at) {
    add({start, at->second.start, 0, source});
    start = at->second.end;
  }
  add({start, mapping.end, 0, source});
}

void Layout::forget_oldest() {
  forgotten_ns_ = past_.front().until_ns;
  count(past_.front().piece, -1);
  past_.pop_front();
}

void Layout::forget_before(uint64_t time_ns) {
  while (!past_.empty() && past_.front().until_ns < time_ns) forget_oldest();
}

void Layout::clear() {
  present_.clear();
  past_.clear();
  total_bytes_ -= std::exchange(bytes_, 0);
}

const Piece* Layout::find_later(uint64_t address, uint64_t time_ns) const {
  const auto at = present_.upper_bound(address);
  const Piece* found = at != present_.end() && holds(at->second, address) ? &at->second : nullptr;
  if (found == nullptr || found->since_ns <= time_ns) return found;
  for (auto old = past_.rbegin(); old != past_.rend() && old->until_ns > time_ns; ++old) {
    if (holds(old->piece, address)) found = &old->piece;
  }
  return found->since_ns <= time_ns || time_ns >= forgotten_ns_ ? found : nullptr;
}

const Piece* Layout::find(uint64_t address, uint64_t time_ns) const {
  const Piece* found = find_later(address, time_ns);
  return found != nullptr && found->since_ns <= time_ns ? found : nullptr;
}

}  // namespace bpfsamp::host
