#include "report/inputs.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "formats/saved_result.h"
#include "profile/builder.h"
#include "profile/reshape.h"

namespace bpfsamp::report {
namespace {

using profile::EventProfile;
using profile::Profile;

Result<std::vector<std::string>> files_at(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return std::vector{path};
  std::vector<std::string> files;
  for (const std::string& name : list_directory(path)) {
    const std::string lower = lower_case(name);
    const bool is_saved =
        std::ranges::any_of(std::array{".json", ".json.gz", ".pb.gz", ".pprof", ".folded"},
                            [&lower](const char* end) { return lower.ends_with(end); });
    if (is_saved && !name.starts_with('.') && !lower.ends_with(".speedscope.json"))
      files.push_back((std::filesystem::path(path) / name).string());
  }
  if (files.empty())
    return mistake(fmt::format("the folder {} has no saved results that can be read", path),
                   "name a file");
  return files;
}

// The time within their span that none of them covers.
uint64_t gaps_between(const std::vector<Profile>& results) {
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (const Profile& result : results) {
    if (result.start_unix_ns == 0) return 0;
    spans.emplace_back(result.start_unix_ns, result.start_unix_ns + result.duration_ns);
  }
  std::ranges::sort(spans);
  uint64_t gaps = 0;
  for (uint64_t covered = spans[0].first; const auto& [start, end] : spans) {
    gaps += start - std::min(start, covered);
    covered = std::max(covered, end);
  }
  return gaps;
}

// Of each event, what its results have in common.
Result<std::map<std::string, EventProfile>> common_events(const std::vector<Profile>& results) {
  std::map<std::string, EventProfile> common;
  for (const Profile& result : results) {
    for (const EventProfile& event : result.events) {
      EventProfile& known = common.try_emplace(event.name, event.description()).first->second;
      std::erase_if(known.keys, [&](const std::string& key) {
        return std::ranges::count(event.keys, key) == 0;
      });
      if (std::tie(known.unit, known.weight, known.hist, known.is_count) !=
              std::tie(event.unit, event.weight, event.hist, event.is_count) ||
          (known.keys.empty() && !event.keys.empty())) {
        return mistake(
            fmt::format("the results of {} measure different things, so they cannot be added up",
                        event.name),
            "record all with the same command, --by, --hist and --weight");
      }
    }
  }
  return common;
}

}  // namespace

Result<std::vector<Profile>> load_results(const std::vector<std::string>& paths) {
  std::vector<Profile> results;
  for (const std::string& path : paths) {
    for (const std::string& file : TRY(files_at(path)))
      results.push_back(TRY(formats::load_saved_result(file)));
  }
  return results;
}

TimeRange span_of(const std::vector<Profile>& results) {
  TimeRange span{UINT64_MAX, 0};
  for (const Profile& result : results)
    span = {std::min(span.from_ns, result.start_unix_ns),
            std::max(span.to_ns, result.start_unix_ns + result.duration_ns)};
  return span;
}

Result<std::vector<Profile>> keep_range(std::vector<Profile> results, TimeRange range) {
  std::vector<Profile> kept;
  for (Profile& result : results) {
    const uint64_t start_ns = result.start_unix_ns;
    const uint64_t end_ns = start_ns + result.duration_ns;
    const uint64_t step = result.slice_ns;
    const uint64_t middle_ns = start_ns + (result.duration_ns / 2);
    const bool is_within = range.from_ns <= start_ns && end_ns <= range.to_ns;
    if (step == 0 && (start_ns == 0 || (results.size() == 1 && !is_within)))
      return mistake("--time needs a time axis, and a result has none",
                     "record it again with this bpfsamp's run");
    if (is_within || (step == 0 && range.from_ns <= middle_ns && middle_ns < range.to_ns)) {
      kept.push_back(std::move(result));
    } else if (step != 0 && range.from_ns < end_ns && start_ns < range.to_ns) {
      const auto nearest = [step](uint64_t ns) { return (ns + (step / 2)) / step * step; };
      uint64_t from_ns =
          range.from_ns <= start_ns ? start_ns / step * step : nearest(range.from_ns);
      uint64_t to_ns = range.to_ns >= end_ns ? UINT64_MAX : nearest(range.to_ns);
      if (from_ns >= std::min(to_ns, end_ns) || to_ns <= start_ns) {
        from_ns = std::midpoint(std::max(range.from_ns, start_ns), std::min(range.to_ns, end_ns)) /
                  step * step;
        to_ns = from_ns + step;
      }
      result.metrics.clear();
      kept.push_back(keep_time(std::move(result), from_ns, to_ns));
    }
  }
  if (kept.empty()) return mistake("--time lies between the results, where nothing was recorded");
  return kept;
}

Result<Profile> merge_results(std::vector<Profile> results) {
  if (results.size() == 1) return std::move(results[0]);
  const std::map<std::string, EventProfile> common = TRY(common_events(results));
  const uint64_t gaps_ns = gaps_between(results);
  const std::string scope = results[0].scope;
  const size_t other_scopes = results.size() - std::ranges::count(results, scope, &Profile::scope);
  profile::Builder sum;
  for (Profile& result : results) {
    for (EventProfile& event : result.events) {
      const std::vector<std::string>& keys = common.at(event.name).keys;
      for (const std::string& key : event.keys) {
        if (std::ranges::count(keys, key) == 0)
          event.notes.push_back(
              fmt::format("the key {} is not in all results and is left out", key));
      }
      if (event.keys != keys) choose_keys(result, event, keys);
    }
    sum.merge(std::exchange(result, {}));
  }
  Profile merged = std::move(sum).finish();
  merged.gaps_ns += gaps_ns;
  if (other_scopes > 0) merged.scope += fmt::format(" and {} more", other_scopes);
  return merged;
}

}  // namespace bpfsamp::report
