#include "collect/raw_builder.h"

#include <algorithm>

#include <absl/hash/hash.h>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {

using profile::RawEvent;
using profile::RawFrame;
using profile::RawFrameId;
using profile::RawKey;

namespace {

void add_sums(profile::HistSums& sums, const profile::HistSums& more) {
  sums = {sums.sum + more.sum, std::min(sums.min, more.min), std::max(sums.max, more.max)};
}

std::string_view bytes_of(auto items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

}  // namespace

void Counts::add(const Counts& more) {
  samples += more.samples;
  weight += more.weight;
  add_sums(hist, more.hist);
  slices.insert(slices.end(), more.slices.begin(), more.slices.end());
}

RawBuilder::RawBuilder(const query::Plan& plan, size_t events, uint64_t seed, FindFile find_file)
    : plan_(plan), seed_(seed), find_file_(std::move(find_file)), row_indexes_(events) {
  std::ignore = restart();
}

profile::RawProfile RawBuilder::restart() {
  profile::RawProfile built = std::exchange(raw_, {});
  raw_.events.resize(row_indexes_.size(), {.key_words = static_cast<size_t>(plan_.key_words)});
  // Growing would touch twice the memory, and copy what the CPU's caches have long lost.
  for (size_t event = 0; event < built.events.size(); ++event)
    raw_.events[event].stacks.reserve(built.events[event].stacks.size());
  std::ranges::fill(row_indexes_, profile::HashIndex());
  place_index_ = {};
  frames_ = {};
  frames_.reserve(built.frames.size());
  timed_frames_ = {};
  files_.clear();
  last_codes_.clear();
  copied_frames_.assign(built.frames.size(), 0);
  rows_ = bytes_ = 0;
  return built;
}

template <typename FindItsFile>
RawFrameId RawBuilder::frame_of(uint64_t code, uint64_t time_ns, const FindItsFile& find_file) {
  constexpr size_t kBytesPerFrame = 48;
  if (const auto known = frames_.find(code); known != frames_.end()) return known->second;
  RawFrame frame{RawFrame::Kind::kKernel, 0, code, time_ns};
  if (!code_is_kernel(code)) {
    if (!code_is_in_file(code)) return 0;
    auto file = files_.find(code_file(code));
    if (file == files_.end()) {
      binary::CodeFilePtr found = find_file(code_file(code));
      if (!found) return 0;
      file = files_.emplace(found->id, raw_.files.size()).first;
      raw_.files.push_back(std::move(found));
    }
    const bool is_native = raw_.files[file->second]->kind == binary::CodeFile::Kind::kElf;
    frame = {is_native ? RawFrame::Kind::kNative : RawFrame::Kind::kGenerated, file->second,
             code_offset(code),
             raw_.files[file->second]->jit_dump ? profile::end_of_jit_tick(time_ns) : 0};
  }
  RawFrameId& id = frame.kind != RawFrame::Kind::kKernel && frame.time_ns != 0
                       ? timed_frames_[{code, frame.time_ns}]
                       : frames_[code];
  if (id != 0) return id;
  bytes_ += kBytesPerFrame;
  raw_.frames.push_back(frame);
  return id = raw_.frames.size() - 1;
}

uint32_t RawBuilder::place_of(const profile::DataPlace& place) {
  const uint32_t index = place_index_.find_or_add(
      absl::HashOf(seed_, place.region, place.image.get(), place.offset), raw_.places.size(),
      [&](uint32_t known) { return raw_.places[known] == place; });
  if (index == raw_.places.size()) {
    raw_.places.push_back(place);
    bytes_ += sizeof place + place.region.size();
  }
  return index;
}

uint32_t RawBuilder::insert(size_t index, const RawKey& key) {
  constexpr size_t kBytesPerRow = 48;
  const size_t hash =
      absl::HashOf(seed_, key.precise_leaf, key.end, bytes_of(key.words), bytes_of(key.stack));
  RawEvent& event = raw_.events[index];
  const uint32_t row =
      row_indexes_[index].find_or_add(hash, event.rows.size(), [&](uint32_t known) {
        const RawKey other = event.key(known);
        return std::ranges::equal(key.words, other.words) &&
               std::ranges::equal(key.stack, other.stack) &&
               key.precise_leaf == other.precise_leaf && key.end == other.end &&
               key.is_other == other.is_other;
      });
  if (row < event.rows.size()) return row;
  event.words.insert(event.words.end(), key.words.begin(), key.words.end());
  event.stacks.insert(event.stacks.end(), key.stack.begin(), key.stack.end());
  event.rows.push_back({static_cast<uint32_t>(event.stacks.size()), key.precise_leaf,
                        static_cast<uint8_t>(key.end), key.is_other});
  for (std::vector<uint64_t>& column : event.values) column.push_back(0);
  if (plan_.hist) event.hists.emplace_back();
  if (clock_.is_on()) event.slices.emplace_back();
  ++rows_;
  bytes_ += kBytesPerRow + key.words.size_bytes() + key.stack.size_bytes() +
            (plan_.hist ? sizeof(profile::HistSums) : 0);
  return row;
}

// One stack mostly has the outer frames of the one before.
void RawBuilder::recall_user_frames(const Decoded& decoded) {
  const std::vector<uint64_t>& codes = decoded.user_frames;
  const bool may_differ = !timed_frames_.empty() || std::ranges::count(last_frames_, 0) != 0;
  const size_t same = may_differ ? 0
                                 : std::mismatch(last_codes_.begin(), last_codes_.end(),
                                                 codes.rbegin(), codes.rend())
                                           .first -
                                       last_codes_.begin();
  last_codes_.resize(same);
  last_codes_.insert(last_codes_.end(), codes.rbegin() + static_cast<ptrdiff_t>(same),
                     codes.rend());
  last_frames_.resize(same);
  const auto fresh = std::span(last_codes_).subspan(same);
  // The profiled program has long pushed these out of the CPU's caches.
  for (const uint64_t code : fresh) frames_.prefetch(code);
  for (const uint64_t code : fresh)
    last_frames_.push_back(frame_of(code, decoded.time_ns, find_file_));
}

uint32_t RawBuilder::row_of(size_t event, const Decoded& decoded) {
  const auto frame = [this, time_ns = decoded.time_ns](uint64_t code) {
    return frame_of(code, time_ns, find_file_);
  };
  words_ = decoded.words;
  for (const query::Column& column : plan_.columns) {
    if (column.holds_code_address()) words_[column.word] = frame(words_[column.word]);
    if (column.kind == query::Column::Kind::kDataSym) words_[column.word] = place_of(decoded.data);
  }
  stack_.clear();
  for (const uint64_t code : decoded.kernel_frames) stack_.push_back(frame(code));
  // The user frames must not look like the callers of a kernel stack that was cut.
  if (!decoded.is_kernel_stack_cut) {
    recall_user_frames(decoded);
    stack_.insert(stack_.end(), last_frames_.rbegin(), last_frames_.rend());
  }
  return insert(event, {words_, stack_, frame(decoded.precise_leaf),
                        decoded.is_kernel_stack_cut ? WALK_TOO_DEEP : decoded.end});
}

profile::RawProfile RawBuilder::take_totals() {
  RawBuilder totals(plan_, raw_.events.size(), seed_, find_file_);
  totals.copied_frames_.resize(raw_.frames.size());
  for (size_t index = 0; index < raw_.events.size(); ++index) {
    RawEvent& event = raw_.events[index];
    const auto take = [&event](RawEvent::Value all, RawEvent::Value totalled, size_t row) {
      return event.values[all][row] -
             std::exchange(event.values[totalled][row], event.values[all][row]);
    };
    for (size_t row = 0; row < event.rows.size(); ++row) {
      const uint64_t samples = take(RawEvent::kSamples, RawEvent::kTotalledSamples, row);
      if (samples == 0) continue;
      RawKey key = event.key(row);
      key.stack = {};
      totals.add(index, totals.copy_key(raw_, index, key),
                 {samples, take(RawEvent::kWeight, RawEvent::kTotalledWeight, row)});
    }
  }
  return std::move(totals.raw_);
}

uint32_t RawBuilder::copy_row(const profile::RawProfile& earlier, size_t event, uint32_t row) {
  return copy_key(earlier, event, earlier.events[event].key(row));
}

uint32_t RawBuilder::copy_key(const profile::RawProfile& earlier, size_t event, const RawKey& key) {
  const auto copy_frame = [&](RawFrameId id) {
    RawFrameId& copied = copied_frames_[id];
    if (id == 0 || copied != 0) return copied;
    const RawFrame& frame = earlier.frames[id];
    const auto its_file = [&](uint32_t /*id*/) { return earlier.files[frame.file]; };
    const bool is_kernel = frame.kind == RawFrame::Kind::kKernel;
    return copied = frame_of(is_kernel ? frame.address
                                       : code_in_file(earlier.files[frame.file]->id, frame.address),
                             frame.time_ns, its_file);
  };
  if (key.is_other) return insert(event, key);
  words_.assign(key.words.begin(), key.words.end());
  for (const query::Column& column : plan_.columns) {
    if (column.holds_code_address()) words_[column.word] = copy_frame(words_[column.word]);
    if (column.kind == query::Column::Kind::kDataSym)
      words_[column.word] = place_of(earlier.places[words_[column.word]]);
  }
  stack_.resize(key.stack.size());
  std::ranges::transform(key.stack, stack_.begin(), copy_frame);
  return insert(event, {words_, stack_, copy_frame(key.precise_leaf), key.end});
}

uint32_t RawBuilder::other_row(const profile::RawProfile& earlier, size_t event, uint32_t row) {
  const RawKey key = earlier.events[event].key(row);
  words_.assign(key.words.size(), 0);
  if (plan_.hist) words_.back() = key.words.back();
  return insert(event, {.words = words_, .end = key.end, .is_other = true});
}

Counts RawBuilder::counts_of(const RawEvent& event, uint32_t row) {
  return {event.samples(row),
          event.values[RawEvent::kWeight][row],
          event.hists.empty() ? profile::HistSums{} : event.hists[row],
          event.slices.empty() ? std::vector<profile::Slice>() : event.slices[row],
          event.values[RawEvent::kTotalledSamples][row],
          event.values[RawEvent::kTotalledWeight][row]};
}

Counts RawBuilder::dated(Counts counts) {
  if (counts.slices.empty()) clock_.date(counts.samples, counts.weight, counts.slices);
  return counts;
}

void RawBuilder::add(size_t index, uint32_t row, const Counts& counts) {
  RawEvent& event = raw_.events[index];
  event.values[RawEvent::kSamples][row] += counts.samples;
  event.values[RawEvent::kWeight][row] += counts.weight;
  if (counts.totalled_samples != 0) {
    event.values[RawEvent::kTotalledSamples][row] += counts.totalled_samples;
    event.values[RawEvent::kTotalledWeight][row] += counts.totalled_weight;
  }
  if (plan_.hist) add_sums(event.hists[row], counts.hist);
  if (!clock_.is_on()) return;
  std::vector<profile::Slice>& slices = event.slices[row];
  const size_t before = slices.size();
  if (counts.slices.empty()) clock_.date(counts.samples, counts.weight, slices);
  slices.insert(slices.end(), counts.slices.begin(), counts.slices.end());
  bytes_ += (slices.size() - before) * sizeof(profile::Slice);
}

}  // namespace bpfsamp::collect
