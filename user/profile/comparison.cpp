#include "profile/comparison.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "profile/builder.h"
#include "profile/labels.h"
#include "profile/resampling.h"
#include "profile/reshape.h"

namespace bpfsamp::profile {
namespace {

using Names = std::vector<std::string>;

Names event_names(const Profile& profile) {
  Names names;
  for (const EventProfile& event : profile.events) names.push_back(event.name);
  return names;
}

Names key_names(const Profile& profile) {
  return profile.events.empty() ? Names() : profile.events.front().keys;
}

// The names that all results have, in the order of the last. The others are noted.
Result<Names> common_names(std::string_view kind, const std::vector<Profile>& results,
                           Names (*names_of)(const Profile&), Names& notes) {
  Names common = names_of(results.back());
  for (const Profile& result : results) {
    Names own = names_of(result);
    const std::string both = fmt::format("the base has '{}' and the other has '{}'",
                                         fmt::join(own, ","), fmt::join(common, ","));
    Names left_out;
    for (const std::string& name : std::exchange(common, {})) {
      const auto match = std::ranges::find(own, name);
      (match != own.end() ? common : left_out).push_back(name);
      if (match != own.end()) own.erase(match);
    }
    if (common.empty()) {
      return mistake(fmt::format("the results have no {} in common: {}", kind, both),
                     "record all with the same -e and --by");
    }
    left_out.insert(left_out.end(), own.begin(), own.end());
    for (const std::string& name : left_out) {
      std::string note = fmt::format("The {} {} is not in all results and is left out", kind, name);
      if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
    }
  }
  return common;
}

// Leaves the events of those names, in that order, under names that Builder will not join.
void select_events(Profile& profile, const Names& names, size_t result) {
  std::vector<EventProfile> all = std::exchange(profile.events, {});
  for (const std::string& name : names) {
    const auto event = std::ranges::find(all, name, &EventProfile::name);
    profile.events.push_back(std::move(*event));
    profile.events.back().name = fmt::format("{} {}", result, profile.events.size());
    all.erase(event);
  }
  profile.slice_ns = 0;
}

// Files from before `runs` was saved tell it by their scope. Other tools' files count as runs.
uint64_t runs_of(const Profile& profile) {
  const bool names_a_scope = std::ranges::any_of(
      std::array{"pid ", "cgroup ", "container ", "pod ", "unit ", "CPU ", "the whole machine"},
      [&profile](const char* start) { return profile.scope.starts_with(start); });
  return profile.runs.value_or(names_a_scope ? 0 : 1);
}

void add_to(Observation& sum, Observation more) {
  sum = {sum.value + more.value, sum.variance + more.variance};
}

template <typename Item>
void sort_by_change(std::vector<Item>& items, Change Item::* field) {
  std::ranges::stable_sort(items, std::greater(), [field](const Item& item) {
    return std::pair((item.*field).is_significant(), std::abs((item.*field).difference()));
  });
}

Status check_units(const std::vector<const EventProfile*>& events, const std::string& name) {
  for (const EventProfile* event : events) {
    if (event->unit == events[0]->unit && event->weight == events[0]->weight) continue;
    return mistake(fmt::format("the results add up different values of {}", name),
                   "record all with the same --weight");
  }
  return {};
}

}  // namespace

// Samples come as a Poisson process would bring them. Counts have no samples, and no such noise.
void Judge::observe(size_t side, const Row& row, const auto& visit) const {
  const size_t event = (2 * pair_) + side;
  const size_t result =
      comparison_.result_of_row[event][&row - comparison_.both.events[event].rows.data()];
  const double value = static_cast<double>(row.total) / comparison_.units[result];
  visit(
      result, row,
      Observation{value, row.samples == 0 ? 0 : value * value / static_cast<double>(row.samples)});
}

void Judge::for_each_row(const auto& visit) const {
  for (const size_t side : {0, 1}) {
    for (const Row& row : comparison_.both.events[(2 * pair_) + side].rows)
      observe(side, row, visit);
  }
}

Judge::Judge(const Comparison& comparison, size_t pair)
    : comparison_(comparison), pair_(pair), whole_(comparison.units.size()) {
  for_each_row(
      [this](size_t result, const Row&, Observation weight) { add_to(whole_[result], weight); });
  stack_factors_.assign(comparison.sides[0].results,
                        variance_factor(comparison.before(pair).samples));
  stack_factors_.resize(whole_.size(), variance_factor(comparison.after(pair).samples));
}

Change Judge::total() const { return judge_whole(by_side(whole_)); }

std::vector<FunctionChange> Judge::functions(const Labels& labels) const {
  const size_t results = whole_.size();
  std::vector<Observation> self(labels.texts.size() * results);
  std::vector<Observation> total(self.size());
  std::vector<const Row*> last_row(labels.texts.size());
  for_each_row([&](size_t result, const Row& row, Observation weight) {
    if (row.stack.empty()) return;
    weight.variance *= stack_factors_[result];
    add_to(self[(labels.of_frame[row.stack.back()] * results) + result], weight);
    for (const FrameId frame : row.stack) {
      const uint32_t label = labels.of_frame[frame];
      if (std::exchange(last_row[label], &row) != &row)
        add_to(total[(label * results) + result], weight);
    }
  });
  std::vector<FunctionChange> changes;
  for (uint32_t label = 0; label < last_row.size(); ++label) {
    if (last_row[label] == nullptr) continue;
    changes.push_back({label, part(std::span(self).subspan(label * results, results)),
                       part(std::span(total).subspan(label * results, results))});
  }
  sort_by_change(changes, &FunctionChange::self);
  return changes;
}

std::vector<KeyChange> Judge::keys() const {
  std::map<std::vector<StringId>, std::vector<Observation>> by_key;
  for_each_row([&](size_t result, const Row& row, Observation weight) {
    add_to(by_key.try_emplace(row.key, whole_.size()).first->second[result], weight);
  });
  std::vector<KeyChange> changes;
  for (const auto& [key, observations] : by_key) changes.push_back({key, part(observations)});
  sort_by_change(changes, &KeyChange::total);
  return changes;
}

Change Judge::rows(std::span<const Row* const> rows) const {
  const std::vector<Row>& base = comparison_.before(pair_).rows;
  std::vector<Observation> sums(whole_.size());
  for (const Row* row : rows) {
    const bool is_of_base =
        !std::less()(row, base.data()) && std::less()(row, base.data() + base.size());
    observe(is_of_base ? 0 : 1, *row, [&](size_t result, const Row&, Observation weight) {
      add_to(sums[result], {weight.value, weight.variance * stack_factors_[result]});
    });
  }
  return part(sums);
}

Observations Judge::by_side(std::span<const Observation> all) const {
  const auto middle = all.begin() + static_cast<ptrdiff_t>(comparison_.sides[0].results);
  return {{{all.begin(), middle}, {middle, all.end()}}};
}

Change Judge::part(std::span<const Observation> all) const {
  return judge_part(by_side(all), by_side(whole_));
}

std::vector<EventChanges> judge_changes(const Comparison& comparison) {
  const Labels labels(comparison.both);
  std::vector<EventChanges> changes;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    const Judge judge(comparison, pair);
    changes.push_back({judge.total(), judge.functions(labels)});
    if (!comparison.after(pair).plain_keys().empty()) changes.back().keys = judge.keys();
  }
  return changes;
}

bool EventChanges::grew_above(double percent) const {
  const double allowed = total.before * percent / 100;
  double certain = 0;
  const auto add = [&certain](const Change& part) {
    if (part.is_significant()) certain += part.difference();
  };
  for (const FunctionChange& function : functions) add(function.self);
  if (functions.empty()) {
    for (const KeyChange& key : keys) add(key.total);
  }
  return total.difference() > allowed && (total.is_significant() || certain > allowed);
}

Result<Comparison> compare(std::vector<Profile> base, std::vector<Profile> newer,
                           std::optional<Per> per) {
  const size_t bases = base.size();
  std::vector<Profile> all = std::move(base);
  std::ranges::move(newer, std::back_inserter(all));
  Comparison comparison{
      .per = per.value_or(std::ranges::all_of(all, runs_of) ? Per::kRun : Per::kSecond)};
  const Names events = TRY(common_names("event", all, event_names, comparison.notes));
  for (size_t result = 0; result < all.size(); ++result) select_events(all[result], events, result);
  const Names keys = TRY(common_names("key", all, key_names, comparison.notes));

  Builder builder;
  std::vector<double>& units = comparison.units;
  for (size_t result = 0; Profile & each : all) {
    if (comparison.per == Per::kSecond && each.duration_ns <= each.gaps_ns)
      return mistake("a result has no duration, so it has no figures per second", "add --per run");
    units.push_back(comparison.per == Per::kRun
                        ? static_cast<double>(std::max<uint64_t>(runs_of(each), 1))
                        : static_cast<double>(each.duration_ns - each.gaps_ns) / 1e9);
    const bool is_first = result == 0 || result == bases;
    Comparison::Side& side = comparison.sides[result++ < bases ? 0 : 1];
    side = is_first
               ? Comparison::Side{each.description(), 1, units.back()}
               : Comparison::Side{side.description, side.results + 1, side.units + units.back()};
    const auto has_keys = [&](const EventProfile& event) { return event.keys == keys; };
    if (!std::ranges::all_of(each.events, has_keys)) each = keep_keys(std::move(each), keys);
    builder.merge(std::exchange(each, {}));
  }
  comparison.both = std::move(builder).finish();
  std::vector<EventProfile> separate = std::exchange(comparison.both.events, {});
  for (size_t pair = 0; pair < events.size(); ++pair) {
    std::vector<const EventProfile*> results;
    for (size_t i = pair; i < separate.size(); i += events.size()) results.push_back(&separate[i]);
    TRY(check_units(results, events[pair]));
    for (size_t result = 0; result < all.size(); ++result) {
      EventProfile& event = separate[(result * events.size()) + pair];
      if (result == 0 || result == bases) {
        comparison.both.events.emplace_back(std::move(event)).name = events[pair];
        comparison.result_of_row.emplace_back();
      } else {
        comparison.both.events.back().samples.add(event.samples);
        std::ranges::move(event.rows, std::back_inserter(comparison.both.events.back().rows));
      }
      comparison.result_of_row.back().resize(comparison.both.events.back().rows.size(), result);
    }
  }
  comparison.changes = judge_changes(comparison);
  return comparison;
}

}  // namespace bpfsamp::profile
