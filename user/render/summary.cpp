#include "render/summary.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/own_code.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using profile::HotFunction;

// The function in which all samples of a probe were taken.
std::optional<uint32_t> probed_label(const profile::Profile& profile,
                                     const profile::EventProfile& event,
                                     const profile::Labels& labels) {
  const bool is_probe = event.name.starts_with("uprobe:") || event.name.starts_with("uretprobe:") ||
                        (event.name.starts_with("mem:") && event.name.ends_with(":x"));
  std::optional<uint32_t> probed;
  for (const profile::Row& row : event.rows) {
    if (!is_probe || row.stack.empty()) return std::nullopt;
    const uint32_t label = labels.of_frame[row.stack[sampled_function(profile, row)]];
    if (labels.texts[label] == profile::kOther) continue;
    if (probed.value_or(label) != label) return std::nullopt;
    probed = label;
  }
  return probed;
}

class Summary {
 public:
  Summary(const profile::Profile& profile, const profile::EventProfile& event,
          const profile::Labels& labels, const Layout& layout, TablePrinter& printer)
      : profile_(profile),
        event_(event),
        labels_(labels),
        layout_(layout),
        printer_(printer),
        whole_(event.rows_total()) {}

  void print(size_t room) {
    constexpr size_t kFewestOwn = 5;
    constexpr size_t kMostForeign = 6;
    const std::optional<uint32_t> probed = probed_label(profile_, event_, labels_);
    const profile::HotFunctions hot =
        find_hot_functions(profile_, event_, labels_, probed.has_value());
    // Each list has an empty line and titles, and the first also says what it left out.
    const size_t foreign = worth_showing(hot.foreign, 100, std::min(room / 5, kMostForeign));
    const size_t taken = 3 + (foreign > 0 ? foreign + 2 : 0);
    const size_t own = worth_showing(hot.own, 200, std::max(room, taken + kFewestOwn) - taken);
    print_own(hot.own, std::min(std::max<size_t>(own, 1), hot.own.size()), probed);
    if (foreign > 0) print_foreign(std::span(hot.foreign).first(foreign));
  }

 private:
  // Those with at least one part in `parts` of the whole.
  [[nodiscard]] size_t worth_showing(std::span<const HotFunction> all, uint64_t parts,
                                     size_t room) const {
    if (!layout_.is_brief()) return std::min(all.size(), layout_.rows);
    const size_t heavy = std::ranges::count_if(
        all, [&](const HotFunction& each) { return each.total >= whole_ / parts; });
    return std::min({heavy, room, layout_.rows});
  }

  [[nodiscard]] std::string name_of(const HotFunction& function) const {
    return printable(labels_.texts[labels_.of_frame[function.frame]])
        .append(profile_.frames[function.frame].inlined ? profile::kInlinedSuffix : "");
  }

  [[nodiscard]] std::string place_of(const HotFunction& function) const {
    const profile::Frame& frame = profile_.frames[function.frame];
    if (frame.source == 0) return printable(module_name(profile_, frame.module));
    return printable(module_name(profile_, frame.source)) +
           (frame.line == 0 ? "" : fmt::format(":{}", frame.line));
  }

  [[nodiscard]] std::string caller_of(const HotFunction& function) const {
    if (!function.caller) return "-";
    const long double share = 100.0L * function.caller_total / function.total;
    return printable(labels_.texts[*function.caller]) +
           (share < 95 ? fmt::format(" ({:.0f}%)", share) : "");
  }

  void print_own(std::span<const HotFunction> all, size_t shown, std::optional<uint32_t> probed) {
    const bool shows_self =
        !probed && std::ranges::any_of(all.first(shown),
                                       [](const HotFunction& each) { return each.self != 0; });
    const bool shows_total = !event_.weight.empty();
    Grid grid{{{" Share"}}};
    if (shows_self) grid.columns.push_back({" Self"});
    grid.columns.push_back({shows_total ? total_title(event_) : "Samples"});
    add_statistic_columns(grid, event_);
    grid.columns.insert(
        grid.columns.end(),
        {{probed ? "Caller of " + printable(labels_.texts[*probed]) : "Function", true},
         {"Where", true},
         {probed ? "Its main caller" : "Main caller", true}});
    for (const HotFunction& function : all.first(shown)) {
      std::vector<std::string>& cells =
          grid.rows.emplace_back(1, formats::percent(function.total, whole_));
      if (shows_self) cells.push_back(formats::percent(function.self, whole_));
      cells.push_back(shows_total ? formats::amount(function.total, event_.unit)
                                  : formats::grouped(function.samples));
      add_statistic_cells(cells, event_, function.hist);
      cells.insert(cells.end(), {name_of(function), place_of(function), caller_of(function)});
    }
    printer_.grid(grid);
    uint64_t rest = 0;
    for (const HotFunction& function : all.subspan(shown)) rest += function.total;
    printer_.left_out(all.size() - shown, "function", formats::percent(rest, whole_));
  }

  void print_foreign(std::span<const HotFunction> shown) {
    Grid grid{{{" Share"},
               {"Of that, in library or kernel", true},
               {"Module", true},
               {"Mainly for", true}}};
    for (const HotFunction& function : shown) {
      grid.rows.push_back({formats::percent(function.total, whole_), name_of(function),
                           printable(module_name(profile_, profile_.frames[function.frame].module)),
                           caller_of(function)});
    }
    printer_.grid(grid);
  }

  const profile::Profile& profile_;
  const profile::EventProfile& event_;
  const profile::Labels& labels_;
  const Layout& layout_;
  TablePrinter& printer_;
  const uint64_t whole_;
};

}  // namespace

void print_summary(const profile::Profile& profile, const profile::EventProfile& event,
                   const profile::Labels& labels, const Layout& layout, size_t room,
                   TablePrinter& printer) {
  Summary(profile, event, labels, layout, printer).print(room);
}

}  // namespace bpfsamp::render
