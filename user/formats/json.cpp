#include "formats/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "formats/numbers.h"
#include "formats/slices.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

// The shortest text that reads back as the same value. JSON has no infinity, so that is a string.
std::string json_number(long double value) {
  if (is_whole(value)) return whole_number(value);
  char text[64];
  const std::string_view digits(text, std::to_chars(text, std::end(text), value).ptr);
  return std::isfinite(value) ? std::string(digits) : json_string(digits);
}

class JsonWriter {
 public:
  JsonWriter(const profile::Profile& profile, Sink& sink)
      : profile_(profile), labels_(profile), sink_(sink) {
    for (const std::string& label : labels_.texts) quoted_labels_.push_back(json_string(label));
  }

  void write(std::string_view members) {
    sink_.print(R"({{"version": {}, "scope": {}, "start_unix_ns": "{}", "duration_ns": {},)",
                kJsonVersion, json_string(profile_.scope), profile_.start_unix_ns,
                profile_.duration_ns);
    if (profile_.slice_ns != 0) sink_.print(R"( "slice_ns": {},)", profile_.slice_ns);
    if (profile_.gaps_ns != 0) sink_.print(R"( "gaps_ns": {},)", profile_.gaps_ns);
    if (profile_.runs) sink_.print(R"( "runs": {},)", *profile_.runs);
    if (profile_.is_of_processes) sink_ << R"( "is_of_processes": true,)";
    sink_ << members << "\n \"events\": [";
    Separator comma(",");
    for (const profile::EventProfile& event : profile_.events) {
      sink_ << comma() << "\n  {";
      write_description(event);
      write_accounting(event.samples);
      write_rows(event);
      sink_ << '}';
    }
    if (!profile_.metrics.empty()) sink_ << "],\n \"metrics\": [";
    Separator metric_comma(",");
    for (const profile::Metric& metric : profile_.metrics) {
      sink_ << metric_comma();
      write_metric(metric);
    }
    sink_ << "],\n \"locations\": [";
    write_locations();
    sink_ << "]}\n";
  }

 private:
  void write_text(std::string_view name, std::string_view text) {
    if (!text.empty()) sink_.print(R"(, "{}": {})", name, json_string(text));
  }

  void write_texts(std::string_view name, const std::vector<std::string>& texts) {
    sink_.print(R"(, "{}": [)", name);
    Separator comma(", ");
    for (const std::string& text : texts) sink_ << comma() << json_string(text);
    sink_ << ']';
  }

  void write_reasons(std::string_view name, const profile::Reasons& reasons) {
    sink_.print(R"(, "{}": {{)", name);
    Separator comma(", ");
    for (const auto& [reason, count] : reasons) {
      sink_.print("{}{}: {}", comma(), json_string(reason), count);
    }
    sink_ << '}';
  }

  void write_description(const profile::EventProfile& event) {
    sink_.print(R"("name": {}, "unit": {})", json_string(event.name), json_string(event.unit));
    if (event.is_count) sink_ << R"(, "is_count": true)";
    if (event.frequency != 0) sink_.print(R"(, "frequency": {})", event.frequency);
    if (event.period != 0) sink_.print(R"(, "period": {})", event.period);
    write_texts("keys", event.keys);
    write_text("hist", event.hist);
    if (event.hist_is_float) sink_ << R"(, "hist_is_float": true)";
    write_text("hist_unit", event.hist_unit);
    write_text("weight", event.weight);
    write_text("vector_source", event.vector_source);
    write_texts("notes", event.notes);
  }

  void write_accounting(const profile::Accounting& samples) {
    sink_ << ",\n   ";
    sink_.print(R"("samples": {{"seen": {}, "filtered": {}, "counted": {}, "lost": {})",
                samples.seen, samples.filtered, samples.counted, samples.lost_total());
    write_reasons("lost_by_reason", samples.lost);
    write_reasons("truncated_by_reason", samples.truncated);
    write_reasons("details", samples.details);
    sink_ << "},\n   ";
    sink_.print(
        R"("counter": {{"value": {}, "periods_seen": {}, "enabled_ns": {}, "running_ns": {}}})",
        samples.counter_value, samples.periods_seen, samples.enabled_ns, samples.running_ns);
  }

  void write_rows(const profile::EventProfile& event) {
    std::vector<std::string> names;
    for (const std::string& key : event.keys) names.push_back(json_string(key) + ": ");
    sink_ << ",\n   \"rows\": [";
    Separator row_comma(",");
    for (const profile::RowGroup& group : group_by_labels(event, labels_)) {
      sink_ << row_comma() << "\n    {\"key\": {";
      Separator comma(", ");
      for (size_t column = 0; column < names.size(); ++column) {
        sink_ << comma() << names[column];
        if (event.keys[column] == profile::kStackKey) {
          write_stack(group.first());
        } else {
          sink_ << json_string(profile_.strings[group.first().key[column]]);
        }
      }
      sink_ << "}, ";
      write_weight(event, group.samples, group.total, group.hist());
      if (group.rows.size() == 1) {
        write_details(group.first());
      } else {
        write_parts(event, group);
      }
      sink_ << '}';
    }
    sink_ << ']';
  }

  void write_stack(const profile::Row& row) {
    sink_ << '[';
    Separator comma(", ");
    for (const profile::FrameId id : row.stack) {
      sink_ << comma() << quoted_labels_[labels_.of_frame[id]];
    }
    sink_ << ']';
  }

  void write_weight(const profile::EventProfile& event, uint64_t samples, uint64_t total,
                    const profile::Histogram& hist) {
    sink_.print(R"("samples": {}, "total": {})", samples, total);
    if (event.hist.empty()) return;
    sink_ << ", \"hist\": ";
    write_json_histogram(hist, event.hist_is_float, sink_);
  }

  void write_numbers(std::string_view name, const auto& numbers) {
    if (numbers.empty()) return;
    constexpr size_t kLongestNumber = 21;
    digits_.resize(std::max(digits_.size(), numbers.size() * kLongestNumber));
    char* next = digits_.data();
    for (const auto number : numbers) {
      next = std::to_chars(next, next + kLongestNumber, number).ptr;
      *next++ = ',';
    }
    sink_ << ", \"" << name << "\": [" << std::string_view(digits_.data(), next - 1) << ']';
  }

  void write_details(const profile::Row& row) {
    write_numbers("locations", row.stack);
    if (row.pid != 0 || row.tid != 0) sink_.print(R"(, "pid": {}, "tid": {})", row.pid, row.tid);
    const PackedSlices slices = pack_slices(profile_, row);
    write_numbers("slices", slices.samples);
    write_numbers("slice_totals", slices.totals);
    write_numbers("slice_buckets", slices.buckets);
  }

  void write_parts(const profile::EventProfile& event, const profile::RowGroup& group) {
    sink_ << ", \"parts\": [";
    Separator comma(", ");
    for (const profile::Row* row : group.rows) {
      sink_ << comma() << '{';
      write_weight(event, row->samples, row->total, row->hist);
      write_details(*row);
      sink_ << '}';
    }
    sink_ << ']';
  }

  void write_metric(const profile::Metric& metric) {
    sink_.print("\n  {{\"name\": {}", json_string(metric.name));
    write_text("unit", metric.unit);
    write_texts("events", metric.events);
    write_texts("keys", metric.keys);
    write_value(metric.overall);
    sink_ << ", \"rows\": [";
    Separator row_comma(",");
    for (const auto& [key, value] : metric.rows) {
      sink_ << row_comma() << "\n    {\"key\": {";
      Separator comma(", ");
      for (size_t i = 0; i < key.size(); ++i)
        sink_ << comma() << json_string(metric.keys[i]) << ": " << json_string(key[i]);
      sink_ << '}';
      write_value(value);
      sink_ << '}';
    }
    sink_ << "]}";
  }

  void write_value(const profile::Metric::Value& value) {
    sink_.print(R"(, "value": {})", value.number ? fmt::to_string(*value.number) : "null");
    if (value.error != 0) sink_.print(R"(, "error": {})", value.error);
    if (value.has_too_few_samples) sink_ << R"(, "too_few_samples": true)";
  }

  void write_locations() {
    std::vector<std::string> quoted(profile_.strings.size());
    const auto write_string = [&](std::string_view name, profile::StringId id) {
      if (profile_.strings[id].empty()) return;
      if (quoted[id].empty()) quoted[id] = json_string(profile_.strings[id]);
      sink_ << ", \"" << name << "\": " << quoted[id];
    };
    Separator comma(",");
    for (const profile::Frame& frame : profile_.frames) {
      sink_.print("{}\n  {{\"offset\": \"{:#x}\"", comma(), frame.offset);
      write_string("module", frame.module);
      write_string("build_id", frame.build_id);
      write_string("source", frame.source);
      if (frame.line != 0) sink_.print(R"(, "line": {})", frame.line);
      if (frame.start_line != 0) sink_.print(R"(, "start_line": {})", frame.start_line);
      write_string("runtime", frame.runtime);
      if (frame.is_sampled) sink_ << R"(, "sampled": true)";
      if (frame.kernel) sink_ << R"(, "kernel": true)";
      if (frame.inlined) sink_ << R"(, "inlined": true)";
      sink_ << '}';
    }
  }

  const profile::Profile& profile_;
  const profile::Labels labels_;
  std::vector<std::string> quoted_labels_;
  std::string digits_;
  Sink& sink_;
};

}  // namespace

std::string json_string(std::string_view text, bool for_html) {
  std::string quoted = "\"";
  const auto is_plain = [](unsigned char code) {
    return code >= 0x20 && code < 0x7f && code != '"' && code != '\\' && code != '<';
  };
  const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
  quoted.reserve(text.size() + 2);
  quoted += text.substr(0, plain);
  for (const char byte : valid_utf8(text.substr(plain))) {
    const auto code = static_cast<unsigned char>(byte);
    if (code < 0x20 || code == 0x7f || (for_html && byte == '<')) {
      quoted += fmt::format("\\u{:04x}", code);
      continue;
    }
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += byte;
  }
  quoted += '"';
  return quoted;
}

void write_json_histogram(const profile::Histogram& hist, bool is_float, Sink& sink) {
  sink.print(R"({{"count": {}, "sum": {})", hist.count(), json_number(hist.sum));
  for (const Statistic& statistic : statistics(hist, is_float)) {
    sink.print(R"(, "{}": {})", statistic.name,
               hist.buckets.empty() ? "null" : json_number(statistic.value));
  }
  sink << ", \"buckets\": [";
  Separator comma(", ");
  for (const profile::Histogram::Bucket& bucket : hist.buckets) {
    sink.print(R"({}{{"id": {}, "min": {}, "max": {}, "count": {}}})", comma(), bucket.id,
               json_number(bucket.min), json_number(bucket.max), bucket.count);
  }
  sink << "]}";
}

void write_json(const profile::Profile& profile, Sink& sink) { write_json_with(profile, "", sink); }

void write_json_with(const profile::Profile& profile, std::string_view members, Sink& sink) {
  JsonWriter(profile, sink).write(members);
}

std::string to_json(const profile::Profile& profile) {
  return collect([&](Sink& sink) { write_json(profile, sink); });
}

}  // namespace bpfsamp::formats
