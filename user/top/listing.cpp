#include "top/listing.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/reshape.h"
#include "render/grids.h"

namespace bpfsamp::top {

Listing::Listing(const profile::Profile& profile, const profile::EventProfile& event, Place place,
                 Order order)
    : profile_(profile), event_(event), labels_(profile), place_(std::move(place)), order_(order) {
  if (place_.kind == Place::Kind::kKeys) {
    list_keys();
    return;
  }
  profile::EventProfile narrowed;
  if (!place_.keys.empty()) {
    std::ranges::copy_if(event.rows, std::back_inserter(narrowed.rows),
                         [&](const profile::Row& row) { return keys_of(row) == place_.keys; });
  }
  const profile::EventProfile& rows = place_.keys.empty() ? event : narrowed;
  if (place_.kind == Place::Kind::kHistogram) {
    histogram_ = rows.rows_hist();
  } else {
    list_functions(rows);
  }
}

void Listing::list_functions(const profile::EventProfile& rows) {
  std::vector<uint32_t> chain;
  for (const std::string& label : place_.chain) {
    chain.push_back(std::ranges::find(labels_.texts, label) - labels_.texts.begin());
  }
  functions_ = chain.empty() ? weigh_functions(profile_, rows, labels_, profile::Modules::kApart)
                             : weigh_callers(profile_, rows, labels_, chain);
  if (order_ == Order::kName) {
    std::ranges::stable_sort(functions_, {},
                             [&](auto& f) -> auto& { return labels_.texts[f.label]; });
  } else {
    std::ranges::stable_sort(functions_, std::greater(), [&](const profile::FunctionWeight& f) {
      return order_ == Order::kWeight ? f.self : f.total;
    });
  }
}

void Listing::list_keys() {
  groups_ = group_by_plain_keys(event_);
  if (order_ == Order::kSecondary) {
    std::ranges::stable_sort(groups_, std::greater(), &profile::RowGroup::samples);
  } else if (order_ == Order::kName) {
    // String IDs ascend with their text.
    std::ranges::sort(groups_, {}, [](auto& group) -> auto& { return group.first().key; });
  }
}

RowName Listing::keys_of(const profile::Row& row) const {
  return plain_key_of(profile_, event_, row);
}

std::string Listing::caption() const {
  constexpr const char* kFunctionOrders[] = {"self", "total", "name"};
  constexpr const char* kKeyOrders[] = {"share", "samples", "name"};
  const int order = static_cast<int>(order_);
  if (place_.kind == Place::Kind::kKeys) return fmt::format("Keys, by {}", kKeyOrders[order]);
  const std::string keys =
      place_.keys.empty() ? "" : fmt::format(" in {}", fmt::join(place_.keys, " "));
  if (place_.kind == Place::Kind::kHistogram) return printable(event_.hist + keys);
  const std::string subject = place_.chain.empty()
                                  ? "Functions"
                                  : fmt::format("Callers of {}", fmt::join(place_.chain, " ← "));
  return printable(fmt::format("{}{}, by {}", subject, keys, kFunctionOrders[order]));
}

size_t Listing::size() const {
  if (place_.kind != Place::Kind::kHistogram) return functions_.size() + groups_.size();
  return render::histogram_lines(histogram_, event_, render::kAnyWidth).size() - 1;
}

RowName Listing::name_of(size_t row) const {
  if (place_.kind == Place::Kind::kHistogram) return {std::to_string(row)};
  if (place_.kind == Place::Kind::kKeys) return keys_of(groups_[row].first());
  return {labels_.texts[functions_[row].label], profile_.strings[functions_[row].module]};
}

std::optional<Place> Listing::inside(size_t row) const {
  if (place_.kind == Place::Kind::kHistogram) return std::nullopt;
  if (place_.kind == Place::Kind::kFunctions) {
    Place callers = place_;
    callers.chain.push_back(name_of(row).front());
    return callers;
  }
  if (!event_.hist.empty()) return Place{Place::Kind::kHistogram, name_of(row)};
  if (event_.has_stack()) return Place{Place::Kind::kFunctions, name_of(row)};
  return std::nullopt;
}

std::vector<std::string> Listing::lines(size_t first, size_t count, size_t width) const {
  if (place_.kind == Place::Kind::kFunctions) {
    const auto shown = std::span(functions_).subspan(first, count);
    return render::function_grid(profile_, event_, labels_, shown).lines(width);
  }
  if (place_.kind == Place::Kind::kKeys) {
    return render::key_grid(profile_, event_, std::span(groups_).subspan(first, count))
        .lines(width);
  }
  std::vector<std::string> all = render::histogram_lines(histogram_, event_, width);
  all.erase(all.begin() + 1, all.begin() + 1 + static_cast<ptrdiff_t>(first));
  all.resize(count + 1);
  return all;
}

}  // namespace bpfsamp::top
