#include "render/html.h"

#include <algorithm>
#include <optional>
#include <span>

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "formats/heading.h"
#include "formats/json.h"
#include "formats/numbers.h"
#include "formats/slices.h"
#include "generated/page_parts.h"
#include "profile/labels.h"
#include "profile/resampling.h"
#include "profile/time_axis.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using profile::EventProfile;

// Writes the data that page/model.js reads.
class PageWriter {
 public:
  // `comparison` may be null.
  PageWriter(const profile::Profile& profile, const profile::Comparison* comparison,
             const ReportView& view, formats::Sink& sink)
      : profile_(profile),
        comparison_(comparison),
        view_(view),
        labels_(profile),
        names_(labels_.texts),
        sink_(sink) {}

  void write(const std::vector<std::string>& titles, const Served* served = nullptr) {
    sink_ << "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n"
          << kPageStyle << "</style>\n"
          << kPageBody << R"(<script id="data" type="application/json">{"titles":)";
    write_texts(titles);
    write_view();
    if (served != nullptr) write_served(*served);
    sink_ << ",\"events\":[";
    for (size_t index = 0;
         index < (comparison_ != nullptr ? comparison_->pairs() : profile_.events.size());
         ++index) {
      if (index > 0) sink_ << ',';
      write_event(index);
    }
    sink_ << "],\n\"metrics\":";
    write_list(profile_.metrics, [&](const profile::Metric& metric) { write_metric(metric); });
    sink_ << ",\n\"listings\":";
    write_list(view_.listings,
               [&](const profile::CodeListing& listing) { write_listing(listing); });
    write_frames();
    sink_ << ",\n\"modules\":";
    write_texts(modules());
    sink_ << ",\n\"names\":";
    write_texts(names_);
    sink_ << "}</script>\n<script>\n" << kPageScript << "</script>\n</html>\n";
  }

 private:
  void write_list(const auto& items, const auto& write_item) {
    sink_ << '[';
    formats::Separator comma(",");
    for (const auto& item : items) {
      sink_ << comma();
      write_item(item);
    }
    sink_ << ']';
  }

  static std::string quoted(std::string_view text) {
    return formats::json_string(printable(text), true);
  }

  void write_texts(const auto& texts) {
    write_list(texts, [this](std::string_view text) { sink_ << quoted(text); });
  }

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

  uint32_t name_of(const std::string& text) {
    const auto [place, is_new] = name_ids_.try_emplace(text, names_.size());
    if (is_new) names_.push_back(text);
    return place->second;
  }

  void write_view() {
    if (profile_.slice_ns != 0) {
      const uint64_t lead_ns = profile_.start_unix_ns - first_slice_ns(profile_);
      sink_.print(R"(,"time":{{"start":{},"lead":{},"duration":{},"slice":{}}})",
                  seconds(profile_.start_unix_ns), seconds(lead_ns), seconds(profile_.duration_ns),
                  seconds(profile_.slice_ns));
    }
    if (comparison_ != nullptr)
      sink_.print(R"(,"per":"{}","inShares":{})",
                  comparison_->per == profile::Per::kRun ? "run" : "second", view_.in_shares);
    if (view_.rows) sink_.print(R"(,"rows":{})", *view_.rows);
    const std::vector<bool> asked = frames_matching(profile_, {view_.function});
    if (const auto first = std::ranges::find(asked, true);
        !view_.function.empty() && first != asked.end()) {
      const profile::Frame& frame = view_.kind == ReportView::Kind::kAnnotation
                                        ? view_.listings.at(0).function
                                        : profile_.frames[first - asked.begin()];
      sink_ << R"(,"function":)" << quoted(frame_label(profile_, frame));
    }
  }

  void write_served(const Served& served) {
    sink_.print(R"(,"served":{{"from":{},"to":{},"queries":)", seconds(served.from_ns),
                seconds(served.to_ns));
    write_texts(served.queries);
    sink_ << R"(,"images":)";
    write_texts(served.images);
    sink_ << '}';
  }

  static double seconds(uint64_t ns) { return static_cast<double>(ns) / 1e9; }

  // Each is its label, source, line, runtime, listing plus 1, flags, and offset if it was sampled.
  void write_frames() {
    sink_.print(",\n\"frameCount\":{},\"frames\":\"", profile_.frames.size());
    for (size_t id = 0; id < profile_.frames.size(); ++id) {
      const profile::Frame& frame = profile_.frames[id];
      const auto listing =
          std::ranges::find_if(view_.listings, [&](const auto& each) { return each.is_of(frame); });
      write_packed(labels_.of_frame[id]);
      write_packed(name_of(profile_.strings[frame.source]));
      write_packed(frame.line);
      write_packed(name_of(profile_.strings[frame.runtime]));
      write_packed(listing == view_.listings.end() ? 0 : listing - view_.listings.begin() + 1);
      write_packed((frame.inlined ? 1 : 0) | (frame.is_sampled ? 2 : 0));
      if (frame.is_sampled) write_packed(frame.offset);
    }
    sink_ << '"';
  }

  void write_listing(const profile::CodeListing& listing) {
    sink_ << "\n{\"source\":" << quoted(listing.source) << ",\"problems\":";
    write_texts(listing.problems);
    sink_ << ",\"lines\":";
    write_list(listing.lines,
               [&](const auto& line) { sink_.print("[{},{}]", line.first, quoted(line.second)); });
    sink_ << ",\"instructions\":";
    write_list(listing.instructions, [&](const profile::CodeListing::Instruction& each) {
      sink_.print("[{},{},{},{}]", each.offset, each.line, quoted(each.place), quoted(each.text));
    });
    sink_ << '}';
  }

  void write_metric(const profile::Metric& metric) {
    sink_ << "\n{\"name\":" << quoted(metric.name) << ",\"rows\":";
    write_list(metric.rows, [&](const auto& row) {
      sink_ << '[';
      std::vector<std::string> values = row.first;
      for (size_t i = 0; i < std::min(values.size(), metric.keys.size()); ++i)
        values[i] = formats::key_text(metric.keys[i], values[i]);
      write_texts(values);
      sink_.print(",[{},{}]]", row.second.number ? fmt::to_string(*row.second.number) : "null",
                  quoted(formats::metric_value(metric, row.second)));
    });
    sink_ << '}';
  }

  // Beside a stack, a key that no row has a value of says nothing.
  [[nodiscard]] std::vector<size_t> telling_keys(std::span<const EventProfile* const> sides) const {
    std::vector<size_t> keys = sides[0]->plain_keys();
    if (!sides[0]->has_stack() || !profile_.metrics.empty()) return keys;
    std::erase_if(keys, [&](size_t column) {
      return std::ranges::all_of(sides, [&](const EventProfile* side) {
        return std::ranges::all_of(side->rows, [&](const profile::Row& row) {
          return profile_.strings[row.key[column]] == profile::kNone ||
                 profile_.strings[row.key[column]] == profile::kOther;
        });
      });
    });
    return keys;
  }

  void write_event(size_t index) {
    const EventProfile& event =
        comparison_ != nullptr ? comparison_->after(index) : profile_.events[index];
    std::vector<const EventProfile*> sides{&event};
    if (comparison_ != nullptr) sides.push_back(&comparison_->before(index));
    const std::vector<size_t> keys = telling_keys(sides);
    sink_.print(
        "\n{{\"name\":{},\"unit\":{},\"hist\":{},\"histUnit\":{},\"isFloat\":{},\"hasStack\":{},"
        "\"hasSpans\":{},\"totalTitle\":{},\"keys\":",
        quoted(event.name), quoted(event.unit), quoted(event.hist), quoted(event.hist_unit),
        event.hist_is_float, event.has_stack(), profile::SliceSpan::can_be_long(event),
        quoted(total_title(event)));
    write_list(keys, [&](size_t column) { sink_ << quoted(event.keys[column]); });
    std::vector<formats::HeadingLine> heading =
        comparison_ != nullptr ? formats::heading(*comparison_, index) : formats::heading(event);
    if (const auto hint = formats::waiting_hint(profile_, event); hint && comparison_ == nullptr)
      heading.push_back(*hint);
    sink_ << ",\"heading\":";
    write_list(heading, [&](const formats::HeadingLine& line) {
      sink_.print(R"({{"isWarning":{},"text":{}}})", line.is_warning,
                  formats::json_string(line.text, true));
    });
    if (comparison_ != nullptr) write_noise(comparison_->changes[index]);
    sink_ << ",\"sides\":";
    size_t side = sides.size();
    write_list(sides, [&](const EventProfile* rows) {
      write_rows(*rows, keys, comparison_ != nullptr ? comparison_->sides[--side].units : 1);
    });
    sink_ << '}';
  }

  // As fractions of the base, so that they also apply to a part of a function's samples.
  void write_noise(const profile::EventChanges& changes) {
    const auto fraction = [](const profile::Change& change) {
      return change.before > 0 ? change.noise / change.before : 0;
    };
    sink_.print(R"(,"noise":{:.5g},"functionNoise":)", fraction(changes.total));
    write_list(changes.functions, [&](const profile::FunctionChange& function) {
      sink_.print("[{},[{:.5g},{:.5g}]]", function.label, fraction(function.self),
                  fraction(function.total));
    });
  }

  // How far it reaches back from its slice's start and, if at all, on from there; in thousandths of
  // a slice.
  void write_span(const profile::SliceSpan& span, uint64_t start_ns) {
    const uint64_t step_ns = std::max<uint64_t>(profile_.slice_ns / 1000, 1);
    const uint64_t back = (start_ns - span.from_ns()) / step_ns;
    write_packed(back);
    if (back > 0) write_packed((span.to_ns() - start_ns) / step_ns);
  }

  // How many and whether they have totals; then for each its distance from the one before, its
  // samples, its total, its span, and with a histogram the index of its bucket plus 1.
  void write_slices(const EventProfile& event, const profile::Row& row) {
    const bool has_totals = !formats::pack_slices(profile_, row).totals.empty();
    write_packed((2 * row.slices.size()) + (has_totals ? 1 : 0));
    uint64_t last_ns = first_slice_ns(profile_);
    for (const profile::Slice& slice : row.slices) {
      write_packed((slice.start_ns - std::exchange(last_ns, slice.start_ns)) / profile_.slice_ns);
      write_packed(slice.samples);
      if (has_totals) write_packed(slice.total);
      if (profile::SliceSpan::can_be_long(event))
        write_span({profile_, event, row, slice}, slice.start_ns);
      if (event.hist.empty()) continue;
      const auto bucket =
          std::ranges::find(row.hist.buckets, slice.bucket, &profile::Histogram::Bucket::id);
      write_packed(bucket == row.hist.buckets.end() ? 0 : bucket - row.hist.buckets.begin() + 1);
    }
  }

  // A row is its samples, total, thread and keys, how many frames it shares with the row before it,
  // how many follow, those, and its slices.
  void write_rows(const EventProfile& event, const std::vector<size_t>& keys, double units) {
    std::vector<const profile::Row*> rows;
    for (const profile::Row& row : event.rows) rows.push_back(&row);
    std::ranges::stable_sort(rows, {}, [](const profile::Row* row) -> auto& { return row->stack; });
    size_t cells = 0;
    size_t slices = 0;
    std::span<const profile::FrameId> previous;
    sink_ << R"({"rows":")";
    for (const profile::Row* row : rows) {
      write_packed(row->samples);
      write_packed(row->total);
      write_packed(row->tid);
      for (const size_t column : keys)
        write_packed(
            name_of(formats::key_text(event.keys[column], profile_.strings[row->key[column]])));
      const auto fresh = std::ranges::mismatch(row->stack, previous).in1;
      write_packed(fresh - row->stack.begin());
      write_packed(row->stack.end() - fresh);
      std::for_each(fresh, row->stack.end(), [&](profile::FrameId id) { write_packed(id); });
      if (profile_.slice_ns != 0) write_slices(event, *row);
      previous = row->stack;
      cells += keys.size() + row->stack.size();
      slices += row->slices.size();
    }
    sink_.print(R"(","stackNoise":{:.5g})", variance_factor(event.samples));
    sink_.print(R"(,"count":{},"cells":{},"slices":{},"units":{},"hists":)", rows.size(), cells,
                slices, units);
    if (event.hist.empty()) rows.clear();
    write_list(rows, [&](const profile::Row* row) {
      formats::write_json_histogram(row->hist, event.hist_is_float, sink_);
    });
    sink_ << '}';
  }

  const profile::Profile& profile_;
  const profile::Comparison* const comparison_;
  const ReportView& view_;
  const profile::Labels labels_;
  std::vector<std::string> names_;  // The labels, then all other texts.
  absl::flat_hash_map<std::string, uint32_t> name_ids_;
  formats::Sink& sink_;
};

}  // namespace

void write_html(const profile::Profile& profile, const Layout& layout, formats::Sink& sink) {
  std::vector<std::string> titles{formats::title(profile)};
  if (!profile.metrics.empty()) titles.push_back(describe_metrics(profile));
  PageWriter(profile, nullptr, *layout.view, sink).write(titles);
}

std::string to_html(const profile::Profile& profile) {
  return formats::collect([&](formats::Sink& sink) { write_html(profile, {}, sink); });
}

void write_comparison_html(const profile::Comparison& comparison, const Layout& layout,
                           formats::Sink& sink) {
  PageWriter(comparison.both, &comparison, *layout.view, sink)
      .write(formats::title(comparison, false));
}

std::string to_served_html(const profile::Profile& profile, const Served& served) {
  return formats::collect([&](formats::Sink& sink) {
    PageWriter(profile, nullptr, kDefaultView, sink).write({formats::title(profile)}, &served);
  });
}

std::string to_served_html(const profile::Comparison& comparison, const Served& served) {
  return formats::collect([&](formats::Sink& sink) {
    std::vector<std::string> titles = formats::title(comparison, false);
    titles.at(2) = "Figures are for each second.";  // Without the advice to repeat runs.
    PageWriter(comparison.both, &comparison, kDefaultView, sink).write(titles, &served);
  });
}

}  // namespace bpfsamp::render
