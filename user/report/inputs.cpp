#include "report/inputs.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/saved_result.h"
#include "profile/builder.h"
#include "profile/resampling.h"
#include "profile/reshape.h"
#include "report/stores.h"
#include "store/coverage.h"

namespace bpfsamp::report {
namespace {

using profile::EventProfile;
using profile::Profile;

struct Inputs {
  std::vector<std::string> files;
  std::vector<std::string> stores;
};

Status add_folder(const std::string& path, Inputs& inputs) {
  Result<store::Listing> listing = store::Listing::read({path});
  if (!listing) {
    if (listing.error().error_number == EACCES)
      listing.error().fix = "a store is private to the user of serve, so try sudo";
    return Unexpected(listing.error());
  }
  const size_t files_before = inputs.files.size();
  for (const std::string& name : list_directory(path)) {
    const std::string lower = lower_case(name);
    const bool is_saved =
        std::ranges::any_of(std::array{".json", ".json.gz", ".pb.gz", ".pprof", ".folded"},
                            [&lower](const char* end) { return lower.ends_with(end); });
    if (is_saved && !name.starts_with('.') && !lower.ends_with(".speedscope.json") &&
        !store::StoredFile::from_name(name))
      inputs.files.push_back((std::filesystem::path(path) / name).string());
  }
  if (!listing->files.empty()) {
    // A report that was saved into a store would count its samples again.
    if (inputs.files.size() > files_before)
      log::note(fmt::format("{} is a store, so other files in it, such as {}, are left out", path,
                            inputs.files.back()));
    inputs.files.resize(files_before);
    inputs.stores.push_back(path);
  } else if (inputs.files.size() == files_before) {
    return mistake(fmt::format("the folder {} has no saved results that can be read", path),
                   "name a file; a new store gets its first within a minute");
  }
  return {};
}

Result<Inputs> find_inputs(const std::vector<std::string>& paths) {
  Inputs inputs;
  for (const std::string& path : paths) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
      TRY(add_folder(path, inputs));
    } else {
      inputs.files.push_back(path);
    }
  }
  return inputs;
}

bool skip_if_damaged(const store::StoredFile& /*file*/, const Error& error) {
  if (store::is_damage(error)) log::warning(error.cause + "; it is left out");
  return store::is_damage(error);
}

// Sets `range` from `time`, within the span of the stores and `others`. Gives nothing if only the
// others have that time.
Result<std::optional<Profile>> load_stores(const std::vector<std::string>& folders,
                                           const std::string& time, TimeRange others,
                                           TimeRange& range) {
  constexpr int kMostAttempts = 100;  // A daemon may merge the files away meanwhile.
  for (int attempt = 1;; ++attempt) {
    const store::Listing listing = TRY(store::Listing::read(folders));
    range = recorded_for(time, listing).joined(others);
    if (!time.empty() && range.from_ns != 0) range = TRY(parse_time_range(time, range));
    if (others.to_ns != 0 && listing.covering(range.from_ns, range.to_ns).empty())
      return std::nullopt;
    Result<Profile> sum = sum_stored(listing, {.range = range, .may_skip = skip_if_damaged});
    if (sum || sum.error().error_number != ENOENT || attempt == kMostAttempts) return sum;
  }
}

Result<std::vector<Profile>> load(const Inputs& inputs, const std::string& time) {
  std::vector<Profile> results;
  TimeRange range = kNoTime;
  for (const std::string& file : inputs.files) {
    const Profile& result = results.emplace_back(TRY(formats::load_saved_result(file)));
    range = range.joined({result.start_unix_ns, result.start_unix_ns + result.duration_ns});
  }
  if (!inputs.stores.empty()) {
    std::optional<Profile> stored = TRY(load_stores(inputs.stores, time, range, range));
    if (stored) results.push_back(std::move(*stored));
    if (inputs.files.empty()) return results;
  } else if (!time.empty() && range.from_ns != 0) {
    range = TRY(parse_time_range(time, range));
  }
  return time.empty() ? std::move(results) : keep_range(std::move(results), range);
}

// The time within their span that none of them covers.
uint64_t gaps_between(const std::vector<Profile>& results) {
  std::vector<store::Coverage> spans;
  for (const Profile& result : results) {
    if (result.start_unix_ns == 0) return 0;
    spans.push_back({result.start_unix_ns, result.start_unix_ns + result.duration_ns});
  }
  return store::Coverage::join(std::move(spans)).gaps_ns;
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

Result<std::vector<Profile>> load_results(const std::vector<std::string>& paths,
                                          const std::string& time) {
  return load(TRY(find_inputs(paths)), time);
}

Result<std::vector<Profile>> load_repetitions(const std::vector<std::string>& paths,
                                              const std::string& time) {
  const Inputs inputs = TRY(find_inputs(paths));
  std::vector<Profile> results;
  for (const std::string& file : inputs.files)
    results.push_back(std::move(TRY(load({.files = {file}}, time)).front()));
  for (const std::string& folder : inputs.stores)
    results.push_back(std::move(TRY(load({.stores = {folder}}, time)).front()));
  return results;
}

std::optional<Profile> cut_to(Profile result, TimeRange range) {
  const store::Coverage whole = store::Coverage::of(result);
  if (range.from_ns <= whole.from_ns && whole.to_ns <= range.to_ns) return result;
  if (range.from_ns >= whole.to_ns || whole.from_ns >= range.to_ns) return std::nullopt;
  const uint64_t step = result.slice_ns;
  const auto nearest = [step](uint64_t ns) { return (ns + (step / 2)) / step * step; };
  uint64_t from_ns =
      range.from_ns <= whole.from_ns ? whole.from_ns / step * step : nearest(range.from_ns);
  uint64_t to_ns = range.to_ns >= whole.to_ns ? UINT64_MAX : nearest(range.to_ns);
  if (from_ns >= std::min(to_ns, whole.to_ns) || to_ns <= whole.from_ns) {
    if (range.to_ns - range.from_ns >= step) return std::nullopt;
    const store::Coverage part = whole.within(range.from_ns, range.to_ns);
    from_ns = std::midpoint(part.from_ns, part.to_ns) / step * step;
    to_ns = from_ns + step;
  }
  result.metrics.clear();
  result = keep_time(std::move(result), from_ns, to_ns);
  const auto length = static_cast<double>(std::max<uint64_t>(whole.to_ns - whole.from_ns, 1));
  for (EventProfile& event : result.events)
    narrow_resampling(event.samples, static_cast<double>(result.duration_ns) / length);
  result.gaps_ns = whole.within(from_ns, to_ns).gaps_ns;
  return result;
}

Result<std::vector<Profile>> keep_range(std::vector<Profile> results, TimeRange range) {
  std::vector<Profile> kept;
  for (Profile& result : results) {
    if (result.slice_ns != 0) {
      if (std::optional<Profile> part = cut_to(std::move(result), range))
        kept.push_back(std::move(*part));
      continue;
    }
    const uint64_t start_ns = result.start_unix_ns;
    const uint64_t middle_ns = start_ns + (result.duration_ns / 2);
    const bool is_within =
        range.from_ns <= start_ns && start_ns + result.duration_ns <= range.to_ns;
    if (start_ns == 0 || (results.size() == 1 && !is_within))
      return mistake("--time needs a time axis, and a result has none",
                     "record it again with this bpfsamp's run");
    if (is_within || (range.from_ns <= middle_ns && middle_ns < range.to_ns))
      kept.push_back(std::move(result));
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
