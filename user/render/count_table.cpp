#include "render/count_table.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/reshape.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using CountKey = std::vector<std::string>;
using Totals = std::vector<std::optional<uint64_t>>;  // By event. Empty if it was never on the PMU.

bool is_time(const profile::EventProfile& event) { return event.unit == "nanoseconds"; }

std::string count_text(const profile::EventProfile& event, std::optional<uint64_t> total) {
  if (!total) return "<not counted>";
  if (!is_time(event)) return formats::grouped(*total);
  const uint64_t hundredths = (*total + 5000) / 10'000;
  return fmt::format("{}.{:02} ms", formats::grouped(hundredths / 100), hundredths % 100);
}

std::string rate_text(double per_second) {
  constexpr std::string_view kPrefixes[] = {"", "K", "M", "G"};
  size_t step = 0;
  for (; per_second >= 1000 && step + 1 < std::size(kPrefixes); ++step) per_second /= 1000;
  return fmt::format("{:8.3f} {}/sec", per_second, kPrefixes[step]);
}

class CountTable {
 public:
  CountTable(const profile::Profile& profile, const Layout& layout, TablePrinter& printer)
      : profile_(profile),
        events_(profile.events),
        layout_(layout),
        printer_(printer),
        all_(events_.size()) {
    std::map<CountKey, Totals> by_key;
    for (size_t i = 0; i < events_.size(); ++i) {
      for (const profile::Row& row : events_[i].rows) {
        Totals& totals = by_key.try_emplace(plain_key_of(profile, events_[i], row), events_.size())
                             .first->second;
        for (std::optional<uint64_t>* sum : {&totals[i], &all_[i]})
          *sum = sum->value_or(0) + row.total;
      }
    }
    rows_.assign(by_key.begin(), by_key.end());
    std::ranges::stable_sort(rows_, std::greater(), &std::pair<CountKey, Totals>::second);
    if (events_.front().keys == CountKey{"cpu"})
      std::ranges::sort(rows_, {}, [](const auto& row) { return parse_number(row.first[0]); });
  }

  void print() {
    for (const profile::EventProfile& event : events_) {
      for (const std::string& note : event.notes) printer_.text("Note: " + printable(note));
    }
    if (!events_.front().plain_keys().empty()) print_rows();
    printer_.blank_line();
    print_block(all_, nullptr);
    printer_.blank_line();
    printer_.text(fmt::format("{:18.9f}  seconds time elapsed",
                              static_cast<double>(profile_.duration_ns) / 1e9));
  }

 private:
  // A line for each row if its columns fit, and else a block.
  void print_rows() {
    constexpr size_t kWidestLine = 240;
    constexpr size_t kRoomForKeys = 24;
    constexpr size_t kUsualEvents = 8;
    const bool shows_all = layout_.width == kAnyWidth || events_.front().keys == CountKey{"cpu"};
    const auto shown =
        std::span(rows_).first(shows_all ? rows_.size() : std::min(rows_.size(), layout_.rows));
    Grid grid;
    // Where metrics need many events, the metrics are what is wanted.
    const bool has_many = events_.size() > kUsualEvents || profile_.metrics.size() > 2;
    std::vector<size_t> counts;
    for (size_t i = 0; i < events_.size(); ++i) {
      if (i > 0 && has_many && profile_.has_metric_of(events_[i])) continue;
      counts.push_back(i);
      grid.columns.push_back({printable(events_[i].name)});
    }
    add_metric_columns(grid, profile_);
    for (const auto& [key, totals] : shown) {
      std::vector<std::string>& cells = grid.rows.emplace_back();
      for (const size_t i : counts) cells.push_back(count_text(events_[i], totals[i]));
      add_metric_cells(cells, profile_, key);
    }
    if (width_of(grid.lines(kAnyWidth).front()) + kRoomForKeys <=
        std::min(layout_.width, kWidestLine)) {
      for (const size_t column : events_.front().plain_keys())
        grid.columns.push_back({printable(events_.front().keys[column]), true});
      for (size_t i = 0; i < shown.size(); ++i)
        std::ranges::transform(shown[i].first, std::back_inserter(grid.rows[i]), printable);
      printer_.grid(grid);
    } else {
      for (const auto& [key, totals] : shown) {
        printer_.blank_line();
        printer_.text(printable(fmt::to_string(fmt::join(key, " "))), TablePrinter::Style::kStrong);
        print_block(totals, &key);
      }
    }
    printer_.left_out(rows_.size() - shown.size(), "row");
    printer_.blank_line();
    printer_.text("In all", TablePrinter::Style::kStrong);
  }

  // As perf stat does. `key` is null for all rows together.
  void print_block(const Totals& totals, const CountKey* key) {
    size_t width = 0;
    for (const profile::EventProfile& event : events_)
      width = std::max(width, width_of(printable(event.name)));
    for (size_t i = 0; i < events_.size(); ++i) {
      const profile::Accounting& times = events_[i].samples;
      std::string line = fmt::format("{:>18}  {:{}}", count_text(events_[i], totals[i]),
                                     printable(events_[i].name), width);
      if (const std::string remark = remark_on(totals, i); !remark.empty())
        line += fmt::format("  # {:22}", remark);
      if (key == nullptr && times.running_ns < times.enabled_ns)
        line += fmt::format("  ({})", formats::percent(times.running_ns, times.enabled_ns));
      printer_.text(line.substr(0, line.find_last_not_of(' ') + 1));
    }
    for (const profile::Metric& metric : profile_.metrics) {
      const auto row = key != nullptr ? metric.rows.find(*key) : metric.rows.end();
      const profile::Metric::Value value = key == nullptr             ? metric.overall
                                           : row != metric.rows.end() ? row->second
                                                                      : profile::Metric::Value{};
      const bool has_unit = !metric.unit.empty() && metric.unit != "%";
      printer_.text(
          printable(fmt::format("{:>18}  {}{}", formats::metric_value(metric, value), metric.name,
                                has_unit ? fmt::format(" ({})", metric.unit) : "")),
          TablePrinter::Style::kStrong);
    }
  }

  // Rates are per second of CPU time, so they need a clock among the events.
  [[nodiscard]] std::string remark_on(const Totals& totals, size_t index) const {
    const size_t clock = std::ranges::find_if(events_, is_time) - events_.begin();
    const double busy_ns =
        clock < events_.size() ? static_cast<double>(totals[clock].value_or(0)) : 0;
    if (busy_ns == 0 || !totals[index] || profile_.duration_ns == 0) return {};
    const auto total = static_cast<double>(totals[index].value_or(0));
    if (is_time(events_[index]))
      return fmt::format("{:8.3f} CPUs utilized",
                         total / static_cast<double>(profile_.duration_ns));
    if (events_[index].name == "cycles") return fmt::format("{:8.3f} GHz", total / busy_ns);
    return rate_text(total * 1e9 / busy_ns);
  }

  const profile::Profile& profile_;
  const std::vector<profile::EventProfile>& events_;
  const Layout& layout_;
  TablePrinter& printer_;
  Totals all_;
  std::vector<std::pair<CountKey, Totals>> rows_;  // The heaviest first.
};

}  // namespace

void print_counts(const profile::Profile& profile, const Layout& layout, TablePrinter& printer) {
  CountTable(profile, layout, printer).print();
}

}  // namespace bpfsamp::render
