#include "host/layout.h"

#include <algorithm>

namespace bpfsamp::host {
namespace {

constexpr size_t kMaxReplaced = 4096;

bool is_anonymous(const Mapping& mapping) { return mapping.inode == 0 && mapping.name.empty(); }

}  // namespace

Piece whole_piece(Mapping mapping) {
  return {mapping.start, mapping.end, std::make_shared<Source>(Source{std::move(mapping)})};
}

Layout::Effect Layout::effect_of(const Mapping& mapping) const {
  uint64_t covered = 0;
  for (auto at = pieces_.upper_bound(mapping.start);
       at != pieces_.end() && at->second.start < mapping.end; ++at) {
    const Piece& old = at->second;
    // The same inode is not enough to tell that a file is the same: it may have been rewritten.
    if (!is_anonymous(mapping) || !is_anonymous(old.source->mapping)) return Effect::kReplaces;
    covered += std::min(old.end, mapping.end) - std::max(old.start, mapping.start);
  }
  return covered == mapping.end - mapping.start ? Effect::kNone : Effect::kAdds;
}

std::vector<Piece> Layout::insert(Piece piece) {
  std::vector<Piece> replaced;
  auto at = pieces_.upper_bound(piece.start);
  while (at != pieces_.end() && at->second.start < piece.end) {
    const Piece old = std::move(at->second);
    at = pieces_.erase(at);
    replaced.push_back(
        {std::max(old.start, piece.start), std::min(old.end, piece.end), old.source});
    if (old.start < piece.start) pieces_[piece.start] = {old.start, piece.start, old.source};
    if (old.end > piece.end) pieces_[old.end] = {piece.end, old.end, old.source};
  }
  const uint64_t end = piece.end;
  pieces_[end] = std::move(piece);
  return replaced;
}

const Piece* Layout::find(uint64_t address) const {
  const auto at = pieces_.upper_bound(address);
  return at != pieces_.end() && at->second.start <= address ? &at->second : nullptr;
}

void DataHistory::insert(const Piece& piece) {
  const Mapping& mapping = piece.source->mapping;
  for (Piece& old : present_.insert(piece)) {
    if (old.source->mapping.name != mapping.name)
      past_.push_back({std::move(old), mapping.time_ns});
  }
  while (past_.size() > kMaxReplaced) past_.pop_front();
}

void DataHistory::underlay(const std::vector<Mapping>& mappings) {
  Layout merged;
  for (const Mapping& mapping : mappings) merged.insert(whole_piece(mapping));
  for (const auto& [end, piece] : present_.pieces()) merged.insert(piece);
  present_ = std::move(merged);
}

const Piece* DataHistory::find(uint64_t address, uint64_t time_ns) const {
  const Piece* found = present_.find(address);
  for (auto old = past_.rbegin(); old != past_.rend() && old->until_ns > time_ns; ++old) {
    if (old->piece.start <= address && address < old->piece.end) found = &old->piece;
  }
  return found;
}

void DataHistory::forget_before(uint64_t time_ns) {
  while (!past_.empty() && past_.front().until_ns < time_ns) past_.pop_front();
}

}  // namespace bpfsamp::host
