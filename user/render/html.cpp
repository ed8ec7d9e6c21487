#include "render/html.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"
#include "formats/heading.h"
#include "formats/json.h"
#include "formats/numbers.h"
#include "generated/page_parts.h"
#include "profile/labels.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using Sides = std::vector<const profile::EventProfile*>;  // An event, then its base if it has one.

// Writes the data that page/model.js reads.
class PageWriter {
 public:
  PageWriter(const profile::Profile& profile, formats::Sink& sink)
      : profile_(profile),
        labels_(profile),
        names_(labels_.texts.begin(), labels_.texts.end()),
        name_of_string_(profile.strings.size(), kUnnamed),
        sink_(sink) {}

  void write(const std::vector<std::string>& titles, const std::vector<Sides>& events) {
    sink_ << "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n"
          << kPageStyle << "</style>\n"
          << kPageBody << R"(<script id="data" type="application/json">{"titles":)";
    write_list(titles, [&](const std::string& text) { write_text(text); });
    sink_ << ",\"events\":";
    write_list(events, [&](const Sides& sides) { write_event(sides); });
    sink_ << ",\n\"metrics\":";
    write_list(profile_.metrics, [&](const profile::Metric& metric) { write_metric(metric); });
    sink_ << ",\n\"names\":";
    write_list(names_, [&](std::string_view name) { write_text(name); });
    sink_ << ",\n\"modules\":";
    write_list(modules(), [&](std::string_view name) { write_text(name); });
    sink_ << "}</script>\n<script>\n" << kPageScript << "</script>\n</html>\n";
  }

 private:
  static constexpr uint32_t kUnnamed = UINT32_MAX;

  void write_list(const auto& items, const auto& write_item) {
    sink_ << '[';
    formats::Separator comma(",");
    for (const auto& item : items) {
      sink_ << comma();
      write_item(item);
    }
    sink_ << ']';
  }

  void write_text(std::string_view text) { sink_ << formats::json_string(printable(text), true); }

  // Five bits a character, lowest first; the upper half of the alphabet means that more follow.
  void write_packed(uint64_t number) {
    constexpr std::string_view kAlphabet =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (; number >= 32; number /= 32) sink_ << kAlphabet[32 + number % 32];
    sink_ << kAlphabet[number];
  }

  // By label; empty for a function that several files have.
  [[nodiscard]] std::vector<std::string_view> modules() const {
    std::vector<std::optional<std::string_view>> found(labels_.texts.size());
    for (profile::FrameId id = 0; id < profile_.frames.size(); ++id) {
      const std::string_view name = module_name(profile_, profile_.frames[id].module);
      auto& known = found[labels_.of_frame[id]];
      known = known.value_or(name) == name ? name : "";
    }
    std::vector<std::string_view> names;
    for (const auto& name : found) names.push_back(*name);
    return names;
  }

  uint32_t name_of(profile::StringId id) {
    if (name_of_string_[id] == kUnnamed) {
      name_of_string_[id] = names_.size();
      names_.emplace_back(profile_.strings[id]);
    }
    return name_of_string_[id];
  }

  void write_metric(const profile::Metric& metric) {
    sink_ << "\n{\"name\":";
    write_text(metric.name);
    sink_ << ",\"rows\":";
    write_list(metric.rows, [&](const auto& row) {
      sink_ << '[';
      write_list(row.first, [&](const std::string& text) { write_text(text); });
      sink_.print(",[{},", row.second.number ? fmt::to_string(*row.second.number) : "null");
      write_text(formats::metric_value(metric, row.second));
      sink_ << "]]";
    });
    sink_ << '}';
  }

  void write_event(const Sides& sides) {
    const profile::EventProfile& event = *sides.front();
    sink_ << "\n{\"name\":";
    write_text(event.name);
    sink_ << ",\"hist\":";
    write_text(event.hist);
    sink_.print(R"(,"isFloat":{},"isTime":{},"hasStack":{},"keys":)", event.hist_is_float,
                event.unit == "nanoseconds", event.has_stack());
    write_list(event.plain_keys(), [&](size_t column) { write_text(event.keys[column]); });
    sink_ << ",\"heading\":";
    write_list(sides.size() == 1 ? formats::heading(event) : formats::heading(*sides[1], event),
               [&](const formats::HeadingLine& line) {
                 sink_.print(R"({{"isWarning":{},"text":{}}})", line.is_warning,
                             formats::json_string(line.text, true));
               });
    sink_ << ",\"sides\":";
    write_list(sides, [&](const profile::EventProfile* side) { write_rows(*side); });
    sink_ << '}';
  }

  // A row is its samples, total and keys, how many frames it shares with the row before it, how
  // many follow, and those.
  void write_rows(const profile::EventProfile& event) {
    std::vector<profile::RowGroup> groups = group_by_labels(event, labels_);
    std::ranges::sort(groups, {}, [](const auto& group) -> auto& { return group.first().stack; });
    const std::vector<size_t> keys = event.plain_keys();
    const auto label = [&](profile::FrameId id) { return labels_.of_frame[id]; };
    size_t cells = 0;
    std::span<const profile::FrameId> previous;
    sink_ << R"({"rows":")";
    for (const profile::RowGroup& group : groups) {
      const profile::Row& row = group.first();
      write_packed(group.samples);
      write_packed(group.total);
      for (const size_t column : keys) write_packed(name_of(row.key[column]));
      const auto fresh = std::ranges::mismatch(row.stack, previous, {}, label, label).in1;
      write_packed(fresh - row.stack.begin());
      write_packed(row.stack.end() - fresh);
      std::for_each(fresh, row.stack.end(), [&](profile::FrameId id) { write_packed(label(id)); });
      previous = row.stack;
      cells += keys.size() + row.stack.size();
    }
    sink_.print(R"(","count":{},"cells":{},"hists":)", groups.size(), cells);
    if (event.hist.empty()) groups.clear();
    write_list(groups, [&](const profile::RowGroup& group) {
      formats::write_json_histogram(group.hist(), event.hist_is_float, sink_);
    });
    sink_ << '}';
  }

  const profile::Profile& profile_;
  const profile::Labels labels_;
  std::vector<std::string_view> names_;  // The labels, then key values.
  std::vector<uint32_t> name_of_string_;
  formats::Sink& sink_;
};

}  // namespace

void write_html(const profile::Profile& profile, formats::Sink& sink) {
  std::vector<Sides> events;
  for (const profile::EventProfile& event : profile.events) events.push_back({&event});
  std::vector<std::string> titles{formats::title(profile)};
  if (!profile.metrics.empty()) titles.push_back(describe_metrics(profile));
  PageWriter(profile, sink).write(titles, events);
}

std::string to_html(const profile::Profile& profile) {
  return formats::collect([&](formats::Sink& sink) { write_html(profile, sink); });
}

void write_comparison_html(const profile::Comparison& comparison, formats::Sink& sink) {
  std::vector<Sides> events;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    events.push_back({&comparison.after(pair), &comparison.before(pair)});
  }
  PageWriter(comparison.both, sink).write(formats::title(comparison), events);
}

}  // namespace bpfsamp::render
