#include "formats/speedscope.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "formats/heading.h"
#include "formats/json.h"
#include "profile/comparison_views.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

class SpeedscopeWriter {
 public:
  SpeedscopeWriter(const profile::Profile& profile, Sink& sink)
      : profile_(profile), labels_(profile), sink_(sink) {}

  void write() {
    sink_
        << R"({"$schema": "https://www.speedscope.app/file-format-schema.json", "exporter": "bpfsamp", "name": )"
        << json_string(title(profile_)) << ",\n \"profiles\": [";
    Separator comma(",");
    for (const profile::EventProfile& event : profile_.events) {
      sink_ << comma();
      write_event(event);
    }
    sink_ << "],\n \"shared\": {\"frames\": [";
    write_frames();
    sink_ << "]}}\n";
  }

 private:
  // The frames are the labels, and then the values of keys.
  std::string stack_of(const profile::EventProfile& event, const profile::Row& row) {
    std::vector<size_t> frames;
    for (const size_t column : event.plain_keys()) {
      const auto [place, is_new] =
          key_frames_.try_emplace(row.key[column], labels_.texts.size() + keys_.size());
      if (is_new) keys_.push_back(row.key[column]);
      frames.push_back(place->second);
    }
    for (const profile::FrameId id : row.stack) frames.push_back(labels_.of_frame[id]);
    return fmt::format("[{}]", fmt::join(frames, ","));
  }

  void write_event(const profile::EventProfile& event) {
    std::vector<std::string> stacks;
    std::map<std::pair<uint64_t, size_t>, uint64_t> weights;  // By time and stack.
    std::vector<profile::RowGroup> groups = group_by_labels(event, labels_);
    std::ranges::sort(groups, {}, [](const auto& group) {
      return std::tie(group.first().key, group.first().stack);
    });
    for (const profile::RowGroup& group : groups) {
      for (const profile::Row* row : group.rows) {
        if (row->slices.empty()) weights[{0, stacks.size()}] += row->total;
        for (const profile::Slice& slice : row->slices)
          weights[{slice.start_ns, stacks.size()}] += slice.total;
      }
      stacks.push_back(stack_of(event, group.first()));
    }
    const bool has_unit = event.unit == profile::kNanoseconds || event.unit == "bytes";
    sink_.print(
        "\n  {{\"type\": \"sampled\", \"name\": {}, \"unit\": \"{}\", \"startValue\": 0, "
        "\"endValue\": {}",
        json_string(event.name), has_unit ? event.unit : "none", event.rows_total());
    sink_ << ",\n   \"samples\": [";
    for (Separator comma(","); const auto& [place, weight] : weights)
      sink_ << comma() << stacks[place.second];
    sink_ << "],\n   \"weights\": [";
    for (Separator comma(","); const auto& [place, weight] : weights)
      sink_.print("{}{}", comma(), weight);
    sink_ << "]}";
  }

  void write_frames() {
    std::vector<const profile::Frame*> examples(labels_.texts.size());
    for (size_t id = 0; id < profile_.frames.size(); ++id)
      examples[labels_.of_frame[id]] = &profile_.frames[id];
    Separator comma(",");
    for (size_t label = 0; label < examples.size(); ++label) {
      const profile::Frame& frame = *examples[label];
      sink_ << comma() << "\n  {\"name\": " << json_string(labels_.texts[label]);
      if (frame.source != 0) sink_ << ", \"file\": " << json_string(profile_.strings[frame.source]);
      if (frame.start_line != 0) sink_.print(R"(, "line": {})", frame.start_line);
      sink_ << '}';
    }
    for (const profile::StringId key : keys_)
      sink_ << comma() << "\n  {\"name\": " << json_string(profile_.strings[key]) << '}';
  }

  const profile::Profile& profile_;
  const profile::Labels labels_;
  std::map<profile::StringId, size_t> key_frames_;
  std::vector<profile::StringId> keys_;
  Sink& sink_;
};

}  // namespace

void write_speedscope(const profile::Profile& profile, Sink& sink) {
  SpeedscopeWriter(profile, sink).write();
}

void write_comparison_speedscope(const profile::Comparison& comparison, bool in_shares,
                                 Sink& sink) {
  profile::Profile sides = divided_sides(comparison, in_shares);
  for (size_t index = 0; index < sides.events.size(); ++index) {
    sides.events[index].name +=
        fmt::format(" for each {}: {}", comparison.per == profile::Per::kRun ? "run" : "second",
                    index % 2 == 0 ? "base" : "new");
  }
  write_speedscope(sides, sink);
}

}  // namespace bpfsamp::formats
