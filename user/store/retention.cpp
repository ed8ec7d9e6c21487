#include "store/retention.h"

#include <algorithm>
#include <ranges>

namespace bpfsamp::store {
namespace {

using namespace std::chrono_literals;

// The rows are what lets any span open quickly: it never takes more than a few files of a level.
constexpr Level kLevels[] = {{10min, 2min, 10s, {4'000, 7'000, 40}, false},
                             {1h, 1h, 1min, {6'000, 16'000, 150}, false},
                             {6h, 1h, 30min, {6'000}, true},
                             {24h, 1h, 1h, {6'000}, true}};

constexpr uint64_t kLongestGapNs = 30'000'000'000;

uint64_t room_for(const StoredFile& file) {
  constexpr uint64_t kBlock = 4096;
  return (file.bytes + kBlock - 1) / kBlock * kBlock;
}

// Numbers repeat if files from a backup were put beside later ones. A merged file could not say
// which of those it replaces.
bool shares_numbers(std::span<const StoredFile> files) {
  return std::ranges::adjacent_find(files, [](const StoredFile& file, const StoredFile& next) {
           return next.is_in_series_of(file) && next.first <= file.last;
         }) != files.end();
}

std::optional<Merge> next_merge_at(const Level& level, const Listing& listing, Now now) {
  const uint64_t period_ns = level.period.count();
  const std::vector<StoredFile>& files = listing.files;
  for (auto first = files.begin(), end = first; first != files.end(); first = end) {
    const uint64_t period = first->from_ns / period_ns;
    const auto is_border = [&](const StoredFile& file, const StoredFile& next) {
      // A file does not say where its gaps are, so one that may be read in part gets no long ones.
      const bool has_gap = !level.is_summary && next.from_ns > file.to_ns + kLongestGapNs;
      return has_gap || !next.is_in_series_of(file) || next.form != file.form ||
             next.from_ns / period_ns != period;
    };
    end = std::adjacent_find(first, files.end(), is_border);
    if (end != files.end()) ++end;
    // A period in the future is one that the clock went back from.
    const bool is_open =
        now.ns >= period * period_ns && now.ns < ((period + 1) * period_ns) + level.delay.count();
    // The oldest period is about to lose files, and its summary would be made again each time.
    const bool is_oldest = first == files.begin() || !first[-1].is_in_series_of(*first);
    if (end - first < 2 || is_open || (level.is_summary && is_oldest)) continue;
    if (shares_numbers({first - (is_oldest ? 0 : 1), end + (end == files.end() ? 0 : 1)})) continue;
    Merge merge{level, level.is_summary ? listing.summarized({first, end}, UINT64_MAX)
                                        : std::vector(first, end)};
    if (merge.inputs.size() > 1) return merge;
  }
  return std::nullopt;
}

}  // namespace

StoredFile Merge::result() const {
  StoredFile whole = inputs.front();
  for (const StoredFile& input : inputs) {
    whole.from_ns = std::min(whole.from_ns, input.from_ns);
    whole.to_ns = std::max(whole.to_ns, input.to_ns);
    whole.last = std::max(whole.last, input.last);
  }
  whole.is_summary = level.is_summary;
  return whole;
}

std::optional<Merge> next_merge(const Listing& listing, Now now) {
  for (const Level& level : kLevels) {
    if (std::optional<Merge> merge = next_merge_at(level, listing, now)) return merge;
  }
  return std::nullopt;
}

std::vector<StoredFile> beyond_limits(const Listing& listing, Limits limits, Now now) {
  std::vector<std::pair<uint64_t, const StoredFile*>> by_time;
  for (const std::vector<StoredFile>* files : {&listing.damaged, &listing.files}) {
    const StoredFile* later = nullptr;
    for (const StoredFile& file : std::views::reverse(*files)) {
      // One from the future is as old as the one that was written after it.
      const bool has_later = later != nullptr && later->is_in_series_of(file);
      const uint64_t latest_ns = has_later ? by_time.back().first : now.ns;
      by_time.emplace_back(file.from_ns > now.ns ? latest_ns : file.to_ns, &file);
      later = &file;
    }
  }
  std::ranges::sort(by_time, {},
                    [](const auto& each) { return std::pair(each.first, each.second->last); });

  const uint64_t oldest_ns =
      now.trusted_ns - std::min<uint64_t>(now.trusted_ns, limits.age.count());
  uint64_t bytes = bytes_on_disk(listing);
  std::vector<StoredFile> summaries = listing.summaries;
  std::vector<StoredFile> doomed;
  for (const auto& [time_ns, file] : by_time) {
    if (time_ns >= oldest_ns && (bytes <= limits.bytes || file == by_time.back().second)) break;
    const size_t before = doomed.size();
    std::erase_if(summaries, [&, file = file](const StoredFile& summary) {
      if (summary.includes(*file)) doomed.push_back(summary);
      return summary.includes(*file);
    });
    doomed.push_back(*file);
    for (const StoredFile& gone : doomed | std::views::drop(before)) bytes -= room_for(gone);
  }
  return doomed;
}

uint64_t bytes_on_disk(const Listing& listing) {
  uint64_t bytes = 0;
  for (const auto* files : {&listing.files, &listing.summaries, &listing.damaged}) {
    for (const StoredFile& file : *files) bytes += room_for(file);
  }
  return bytes;
}

}  // namespace bpfsamp::store
