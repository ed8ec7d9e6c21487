#include "render/table.h"

#include <algorithm>

#include "base/text.h"
#include "formats/numbers.h"
#include "render/cache_lines.h"
#include "render/count_table.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

class EventTable {
 public:
  EventTable(const profile::Profile& profile, const profile::EventProfile& event,
             const Layout& layout, formats::Sink& sink)
      : profile_(profile), event_(event), layout_(layout), printer_(layout, sink) {}

  void print(const profile::Labels& labels) {
    printer_.blank_line();
    printer_.heading(formats::heading(event_));
    if (event_.rows.empty() || is_only_for_metrics()) return;
    const std::vector<profile::RowGroup> groups = group_by_plain_keys(event_);
    if (!event_.plain_keys().empty() && !has_cache_lines(event_)) print_keys(groups);
    if (event_.has_stack()) print_functions(labels);
    if (!event_.hist.empty()) print_histograms(groups);
  }

 private:
  // The first event's rows have the metrics, and so say all that this one's would.
  [[nodiscard]] bool is_only_for_metrics() const {
    return &event_ != &profile_.events.front() && !event_.has_stack() && event_.hist.empty() &&
           layout_.rows != SIZE_MAX && profile_.has_metric_of(event_);
  }

  void print_keys(std::span<const profile::RowGroup> groups) {
    const size_t shown = std::min(groups.size(), layout_.rows / (event_.has_stack() ? 2 : 1));
    printer_.grid(key_grid(profile_, event_, groups.first(shown)));
    uint64_t rest = 0;
    for (const profile::RowGroup& group : groups.subspan(shown)) rest += group.total;
    printer_.left_out(groups.size() - shown, "row", formats::percent(rest, event_.rows_total()));
  }

  // The functions that ran, then the heaviest of those that only called them.
  void print_functions(const profile::Labels& labels) {
    using profile::FunctionWeight;
    std::vector<FunctionWeight> all =
        weigh_functions(profile_, event_, labels, profile::Modules::kApart);
    const size_t ran =
        std::ranges::count_if(all, [](const FunctionWeight& f) { return f.self_samples > 0; });
    const auto shown = std::span(all).first(std::min(ran, layout_.rows));
    const auto rest = std::span(all).subspan(shown.size());
    std::ranges::stable_sort(rest, std::greater(), &FunctionWeight::total);
    const size_t callers = std::min(rest.size(), layout_.rows / 2);

    Grid grid =
        function_grid(profile_, event_, labels, std::span(all).first(shown.size() + callers));
    if (callers > 0) {
      grid.rows.insert(grid.rows.begin() + std::ssize(shown), std::vector<std::string>());
    }
    printer_.grid(grid);
    uint64_t rest_self = 0;
    for (const FunctionWeight& function : rest.subspan(callers)) rest_self += function.self;
    printer_.left_out(rest.size() - callers, "function",
                      formats::percent(rest_self, event_.rows_total()) + " self");
  }

  void print_histograms(std::span<const profile::RowGroup> groups) {
    print_histogram("all samples", event_.rows_hist());
    if (groups.size() == 1) return;
    const size_t shown = std::min(groups.size(), layout_.rows / 10);
    for (const profile::RowGroup& group : groups.first(shown)) {
      print_histogram(describe_keys(profile_, event_, group.first()), group.hist());
    }
    printer_.left_out(groups.size() - shown, "histogram");
  }

  void print_histogram(std::string_view subject, const profile::Histogram& hist) {
    printer_.blank_line();
    printer_.text(fmt::format("{} for {}", printable(event_.hist), subject),
                  TablePrinter::Style::kStrong);
    for (const std::string& line : histogram_lines(hist, event_.hist_is_float, layout_.width)) {
      printer_.text(line);
    }
  }

  const profile::Profile& profile_;
  const profile::EventProfile& event_;
  const Layout& layout_;
  TablePrinter printer_;
};

}  // namespace

void write_table(const profile::Profile& profile, const Layout& layout, formats::Sink& sink) {
  TablePrinter printer(layout, sink);
  printer.text(formats::title(profile));
  if (profile.events.empty()) printer.text("No samples");
  if (!profile.events.empty() && profile.events.front().is_count)
    return print_counts(profile, layout, printer);
  if (!profile.metrics.empty())
    printer.text(describe_metrics(profile), TablePrinter::Style::kStrong);
  const profile::Labels labels(profile);
  for (const profile::EventProfile& event : profile.events) {
    EventTable(profile, event, layout, sink).print(labels);
  }
  print_cache_lines(profile, layout, printer);
}

std::string to_table(const profile::Profile& profile, const Layout& layout) {
  return formats::collect([&](formats::Sink& sink) { write_table(profile, layout, sink); });
}

}  // namespace bpfsamp::render
