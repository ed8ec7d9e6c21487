#include "formats/folded.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "profile/comparison_views.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

std::string folded_field(std::string_view text) {
  if (text.empty()) return "[empty]";
  std::string field = absl::StrReplaceAll(printable(text), {{";", "\\x3b"}});
  // flamegraph.pl takes a line that ends in two numbers for a comparison. Names that are not last
  // change too, so that a function has one spelling.
  const size_t space = field.find_last_not_of("0123456789.");
  if (space != std::string::npos && field[space] == ' ' && absl::ascii_isdigit(field[space + 1]) &&
      std::ranges::count(std::string_view(field).substr(space), '.') <= 1) {
    field.replace(space, 1, "\\x20");
  }
  return field;
}

// Calls `visit(line, rows)` for each line, which has no count yet.
class FoldedLines {
 public:
  FoldedLines(const profile::Profile& profile, bool names_events)
      : profile_(profile), labels_(profile), names_events_(names_events) {
    for (const std::string& label : labels_.texts) frames_.push_back(folded_field(label));
  }

  void for_each(const profile::EventProfile& event, const auto& visit) const {
    const std::vector<size_t> columns = event.plain_keys();
    const std::string name = folded_field(event.name);
    std::string line;
    for (const profile::RowGroup& group : group_by_labels(event, labels_)) {
      const profile::Row& row = group.first();
      Separator semicolon(";");
      const auto add = [&](std::string_view field) { line.append(semicolon()).append(field); };
      line.clear();
      if (names_events_) add(name);
      for (const size_t column : columns) add(folded_field(profile_.strings[row.key[column]]));
      for (const profile::FrameId id : row.stack) add(frames_[labels_.of_frame[id]]);
      if (columns.empty() && row.stack.empty()) add(profile::kNone);
      visit(line, group);
    }
  }

 private:
  const profile::Profile& profile_;
  const profile::Labels labels_;
  const bool names_events_;
  std::vector<std::string> frames_;
};

}  // namespace

void write_folded(const profile::Profile& profile, Sink& sink) {
  const FoldedLines lines(profile, profile.events.size() > 1);
  for (const profile::EventProfile& event : profile.events) {
    const bool is_weighted = event.is_count || event.is_weighted();
    lines.for_each(event, [&](const std::string& line, const profile::RowGroup& group) {
      sink << line;
      sink.print(" {}\n", is_weighted ? group.total : group.samples);
    });
  }
}

void write_comparison_folded(const profile::Comparison& comparison, bool in_shares, Sink& sink) {
  const FoldedLines lines(comparison.both, comparison.pairs() > 1);
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    std::map<std::string, std::array<double, 2>> totals;
    for (const size_t side : {0, 1}) {
      const double divisor = divisor_of(comparison, pair, side, in_shares);
      lines.for_each(comparison.both.events[(2 * pair) + side],
                     [&](const std::string& line, const profile::RowGroup& group) {
                       totals[line][side] += static_cast<double>(group.total) / divisor;
                     });
    }
    for (const auto& [line, sides] : totals)
      sink.print("{} {:.0f} {:.0f}\n", line, sides[0], sides[1]);
  }
}

std::string to_folded(const profile::Profile& profile) {
  return collect([&](Sink& sink) { write_folded(profile, sink); });
}

}  // namespace bpfsamp::formats
