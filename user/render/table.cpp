#include "render/table.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "formats/numbers.h"
#include "render/annotation.h"
#include "render/cache_lines.h"
#include "render/count_table.h"
#include "render/grids.h"
#include "render/summary.h"
#include "render/system_call_table.h"
#include "render/tree_table.h"

namespace bpfsamp::render {
namespace {

constexpr size_t kShortestHistogram = 8;  // With its titles and the empty line.

class EventTable {
 public:
  EventTable(const profile::Profile& profile, const profile::EventProfile& event,
             const Layout& layout, formats::Sink& sink)
      : profile_(profile), event_(event), layout_(layout), printer_(layout, sink) {}

  void print(const profile::Labels& labels) {
    printer_.blank_line();
    printer_.heading(formats::heading(event_));
    if (const auto hint = formats::waiting_hint(profile_, event_)) printer_.heading({*hint});
    const ReportView::Kind kind = layout_.view->kind;
    if (event_.rows.empty() || is_only_for_metrics() || kind == ReportView::Kind::kAnnotation)
      return;
    if (event_.has_stack() &&
        (kind == ReportView::Kind::kTree || kind == ReportView::Kind::kCallers))
      return print_tree(profile_, event_, labels, layout_, printer_);

    const std::vector<profile::RowGroup> groups = group_by_plain_keys(event_);
    const bool lists_calls = has_system_call_table(event_);
    const size_t keys =
        lists_calls || has_cache_lines(event_) ? 0 : std::min(key_rows(groups), key_room());
    // Whoever chose other keys than the usual ones asked for them.
    const bool keys_lead = !has_usual_keys();
    if (lists_calls) print_system_calls(profile_, event_, call_rows(), printer_);
    if (keys_lead) print_keys(groups, keys);
    if (!keys_lead && event_.is_of_waits() && event_.keys[0] == profile::kStateKey) print_states();
    if (event_.has_stack() && kind == ReportView::Kind::kSummary)
      print_summary(profile_, event_, labels, layout_,
                    room_before((keys_lead || keys == 0 ? 0 : keys + 3) + histogram_room()),
                    printer_);
    if (event_.has_stack() && (kind == ReportView::Kind::kFlat || layout_.rows == SIZE_MAX))
      print_functions(labels);
    if (!keys_lead) print_keys(groups, keys);
    if (shows_histograms()) print_histograms(groups);
  }

 private:
  // The first event's rows have the metrics, and so say all that this one's would.
  [[nodiscard]] bool is_only_for_metrics() const {
    return &event_ != &profile_.events.front() && !event_.has_stack() && event_.hist.empty() &&
           layout_.rows != SIZE_MAX && profile_.has_metric_of(event_);
  }

  // The lines of this event's part of the screen that are left, if so many are to follow.
  [[nodiscard]] size_t room_before(size_t later_lines) const {
    const size_t height = layout_.height / profile_.events.size();
    return height - std::min(height, 1 + printer_.lines() + later_lines);
  }

  [[nodiscard]] bool shows_histograms() const {
    return !event_.hist.empty() && !(has_system_call_table(event_) && layout_.is_brief());
  }

  // The lines that the lists of a brief table leave for its first histogram.
  [[nodiscard]] size_t histogram_room() const {
    if (!shows_histograms() || !layout_.is_brief()) return 0;
    return std::max(kShortestHistogram, layout_.height / profile_.events.size() / 3);
  }

  [[nodiscard]] size_t call_rows() const {
    constexpr size_t kFewest = 5;
    if (!layout_.is_brief()) return layout_.rows;
    return std::clamp(room_before(3) / (event_.has_stack() ? 3 : 1), kFewest,
                      std::max(layout_.rows, kFewest));
  }

  [[nodiscard]] std::vector<std::pair<uint64_t, profile::StringId>> totals_by(size_t column) const {
    absl::flat_hash_map<profile::StringId, uint64_t> totals;
    for (const profile::Row& row : event_.rows) totals[row.key[column]] += row.total;
    std::vector<std::pair<uint64_t, profile::StringId>> heaviest_first;
    for (const auto& [value, total] : totals) heaviest_first.emplace_back(total, value);
    std::ranges::sort(heaviest_first, std::greater());
    return heaviest_first;
  }

  // Beside the functions, a brief table has no room for commands that tell nothing apart.
  [[nodiscard]] bool has_telling_commands() const {
    const auto commands = totals_by(event_.plain_keys().back());
    const uint64_t whole = event_.rows_total();
    return commands.size() > 1 &&
           (commands[0].first < whole / 2 || commands[1].first >= whole / 50);
  }

  [[nodiscard]] size_t key_room() const {
    constexpr size_t kShortestSummary = 6;
    if (histogram_room() == 0) return SIZE_MAX;
    if (!event_.has_stack()) return std::max<size_t>(room_before(3 + histogram_room()), 3);
    return std::max<size_t>(room_before(3 + histogram_room() + kShortestSummary) / 2,
                            has_usual_keys() ? 0 : 1);
  }

  [[nodiscard]] size_t key_rows(std::span<const profile::RowGroup> groups) const {
    constexpr size_t kMostNames = 3;
    if (event_.plain_keys().empty()) return 0;
    if (has_usual_keys() && layout_.rows != SIZE_MAX && !has_telling_commands()) return 0;
    if (!event_.has_stack() || !layout_.is_brief()) return std::min(groups.size(), layout_.rows);
    // Waits have three lists already, and their heaviest threads are the idle ones.
    if (has_usual_keys() && event_.is_of_waits()) return 0;
    const uint64_t least = event_.rows_total() / 200;
    return std::clamp<size_t>(
        std::ranges::count_if(groups, [least](const auto& group) { return group.total >= least; }),
        1, has_usual_keys() ? kMostNames : std::max<size_t>(layout_.rows / 2, 1));
  }

  // Those of run, or the labels of another tool's file, which has no rate.
  [[nodiscard]] bool has_usual_keys() const {
    using Keys = std::vector<std::string>;
    if (event_.has_stack() && event_.frequency == 0 && event_.period == 0 && event_.weight.empty())
      return true;
    return event_.keys == Keys{"comm", "stack"} || event_.keys == Keys{"state", "comm", "stack"};
  }

  void print_states() {
    std::string text;
    for (const auto& [total, state] : totals_by(0)) {
      text += fmt::format("{}{} {}", text.empty() ? "" : " · ",
                          formats::percent(total, event_.rows_total()), profile_.strings[state]);
    }
    printer_.text(printable(text), TablePrinter::Style::kStrong);
  }

  void print_keys(std::span<const profile::RowGroup> groups, size_t shown) {
    if (shown == 0) return;
    printer_.grid(key_grid(profile_, event_, groups.first(shown)));
    uint64_t rest = 0;
    for (const profile::RowGroup& group : groups.subspan(shown)) rest += group.total;
    printer_.left_out(groups.size() - shown, "row", formats::percent(rest, event_.rows_total()));
  }

  void print_functions(const profile::Labels& labels) {
    const std::vector<profile::FunctionWeight> all =
        weigh_functions(profile_, event_, labels, profile::Modules::kApart);
    const size_t shown = std::min(all.size(), layout_.rows);
    printer_.grid(function_grid(profile_, event_, labels, std::span(all).first(shown)));
    uint64_t rest = 0;
    for (const profile::FunctionWeight& function : std::span(all).subspan(shown))
      rest += function.self;
    printer_.left_out(all.size() - shown, "function",
                      formats::percent(rest, event_.rows_total()) + " self");
  }

  // Those of single rows get what is left of the screen, since the rows have percentiles already.
  void print_histograms(std::span<const profile::RowGroup> groups) {
    print_histogram("all samples", event_.rows_hist());
    if (groups.size() == 1) return;
    size_t shown = 0;
    for (const profile::RowGroup& group :
         groups.first(std::min(groups.size(), layout_.rows / 10))) {
      if (layout_.is_brief() && room_before(1) < kShortestHistogram) break;
      print_histogram(describe_keys(profile_, event_, group.first()), group.hist());
      ++shown;
    }
    if (!layout_.is_brief() || room_before(0) > 0)
      printer_.left_out(groups.size() - shown, "histogram");
  }

  void print_histogram(std::string_view subject, const profile::Histogram& hist) {
    printer_.blank_line();
    printer_.text(fmt::format("{} for {}", printable(event_.hist), subject),
                  TablePrinter::Style::kStrong);
    const size_t height = layout_.is_brief() ? room_before(0) : SIZE_MAX;
    for (const std::string& line : histogram_lines(hist, event_, layout_.width, height)) {
      printer_.text(line);
    }
  }

  const profile::Profile& profile_;
  const profile::EventProfile& event_;
  const Layout& layout_;
  TablePrinter printer_;
};

// A long command line must not push the answer off the screen.
std::string fitted_title(const profile::Profile& profile, const Layout& layout) {
  constexpr size_t kWidest = 200;
  constexpr size_t kNarrowestScope = 30;
  std::string whole = formats::title(profile);
  const size_t room = std::min(layout.width, kWidest);
  if (!layout.is_brief() || width_of(whole) <= room) return whole;
  profile::Profile shown = profile.description();
  shown.scope = printable(shown.scope);
  const size_t rest = width_of(whole) - width_of(shown.scope);
  shown.scope = shorten(shown.scope, std::max(room, rest + kNarrowestScope) - rest);
  return formats::title(shown);
}

}  // namespace

void write_table(const profile::Profile& profile, const Layout& layout, formats::Sink& sink) {
  TablePrinter printer(layout, sink);
  printer.text(fitted_title(profile, layout));
  if (profile.events.empty()) printer.text("No samples");
  if (!profile.events.empty() && profile.events.front().is_count)
    return print_counts(profile, layout, printer);
  if (!profile.metrics.empty())
    printer.text(describe_metrics(profile), TablePrinter::Style::kStrong);
  const profile::Labels labels(profile);
  for (const profile::EventProfile& event : profile.events) {
    EventTable(profile, event, layout, sink).print(labels);
  }
  if (layout.view->kind == ReportView::Kind::kAnnotation)
    return print_annotations(profile, layout, printer);
  print_cache_lines(profile, layout, printer);
}

std::string to_table(const profile::Profile& profile, const Layout& layout) {
  return formats::collect([&](formats::Sink& sink) { write_table(profile, layout, sink); });
}

}  // namespace bpfsamp::render
