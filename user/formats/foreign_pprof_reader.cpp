#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "formats/pprof_fields.h"
#include "formats/protobuf.h"
#include "profile/builder.h"

namespace bpfsamp::formats {
namespace {

class ForeignPprofReader {
 public:
  explicit ForeignPprofReader(std::string_view bytes) : bytes_(bytes) {}

  profile::Profile read() && {
    using Field = pprof::Profile;
    for_each_in(bytes_, Field::kString, [this](auto text) { strings_.push_back(text); });
    for_each_in(bytes_, Field::kMapping,
                [this](auto each) { mappings_[number_in(each, pprof::Mapping::kId)] = each; });
    for_each_in(bytes_, Field::kFunction, [this](auto each) { read_function(each); });
    for_each_in(bytes_, Field::kLocation, [this](auto each) { read_location(each); });
    for_each_in(bytes_, Field::kSample, [this](auto each) { find_keys(each); });
    add_events();
    for_each_in(bytes_, Field::kSample, [this](auto each) { read_sample(each); });

    profile::Profile profile = std::move(builder_).finish();
    for (profile::EventProfile& event : profile.events) {
      for (const profile::Row& row : event.rows)
        event.samples.seen = event.samples.counted += row.samples;
    }
    profile.start_unix_ns = number_in(bytes_, Field::kTime);
    profile.duration_ns = number_in(bytes_, Field::kDuration);
    profile.scope = program_;
    return profile;
  }

 private:
  // Where an event's figures are among the values of a sample.
  struct Event {
    std::optional<size_t> samples;
    size_t total;
    uint64_t scale;  // To nanoseconds.
  };

  template <typename Field>
  [[nodiscard]] std::string_view text_in(std::string_view message, Field field) const {
    const uint64_t index = number_in(message, field);
    if (index >= strings_.size()) damaged_pprof();
    return strings_[index];
  }

  void read_function(std::string_view message) {
    using Field = pprof::Function;
    std::string_view name = text_in(message, Field::kName);
    if (name.empty()) name = text_in(message, Field::kSystemName);
    const bool is_kernel = name.ends_with(profile::kKernelSuffix);
    if (is_kernel) name.remove_suffix(profile::kKernelSuffix.size());
    functions_[number_in(message, Field::kId)] = {
        .function = builder_.intern(name),
        .source = builder_.intern(text_in(message, Field::kFile)),
        .kernel = is_kernel,
        .start_line = static_cast<uint32_t>(number_in(message, Field::kStartLine))};
  }

  void read_location(std::string_view message) {
    using Field = pprof::Location;
    check_limit(locations_.size() + 1, kMostRows, "locations");
    const uint64_t mapping_id = number_in(message, Field::kMapping);
    const std::string_view mapping = mapping_id == 0 ? "" : with_id(mappings_, mapping_id);
    const std::string_view path = text_in(mapping, pprof::Mapping::kFile);
    const profile::Frame place{
        .module = builder_.intern(path),
        .build_id = builder_.intern(text_in(mapping, pprof::Mapping::kBuildId)),
        .offset = number_in(message, Field::kAddress) - number_in(mapping, pprof::Mapping::kStart) +
                  number_in(mapping, pprof::Mapping::kOffset)};
    if (mapping_id == 1) program_ = builder_.text(place.module);
    std::vector<profile::Frame> frames;
    for_each_in(message, Field::kLine, [&](std::string_view line) {
      check_limit(frames.size() + 1, kDeepestStack, "frames in a stack");
      if (!frames.empty()) frames.back().inlined = true;
      frames.push_back(with_id(functions_, number_in(line, pprof::Line::kFunction)));
      frames.back().line = number_in(line, pprof::Line::kNumber);
    });
    if (frames.empty()) {
      frames.push_back({builder_.intern(fmt::format("{}{}{:#x}", path.substr(path.rfind('/') + 1),
                                                    path.empty() ? "" : "+", place.offset))});
    }
    std::vector<profile::FrameId>& ids = locations_[number_in(message, Field::kId)];
    for (profile::Frame& frame : frames) {
      frame.module = place.module;
      frame.build_id = place.build_id;
      frame.offset = place.offset;
      frame.kernel |= path.starts_with("[kernel");
      ids.push_back(builder_.intern(frame));
    }
  }

  // A thread is kept beside the keys, as in bpfsamp's own results.
  [[nodiscard]] bool is_thread(std::string_view label) const {
    const std::string_view name = text_in(label, pprof::Label::kKey);
    return (name == "pid" || name == "tid") && number_in(label, pprof::Label::kString) == 0;
  }

  void find_keys(std::string_view sample) {
    for_each_in(sample, pprof::Sample::kLabel, [this](std::string_view label) {
      const std::string_view name = text_in(label, pprof::Label::kKey);
      if (is_thread(label) || std::ranges::count(labels_, name) > 0) return;
      labels_.push_back(name);
      check_limit(labels_.size() + 1, kMostKeys, "keys");
    });
  }

  // A count that is followed by an amount, such as "samples" and "cpu", is one event.
  void add_events() {
    constexpr std::pair<std::string_view, uint64_t> kTimeUnits[] = {{"nanoseconds", 1},
                                                                    {"microseconds", 1000},
                                                                    {"milliseconds", 1'000'000},
                                                                    {"seconds", 1'000'000'000}};
    std::vector<std::pair<std::string_view, std::string_view>> types;
    for_each_in(bytes_, pprof::Profile::kSampleType, [&](std::string_view type) {
      types.emplace_back(text_in(type, pprof::ValueType::kType),
                         text_in(type, pprof::ValueType::kUnit));
      check_limit(types.size(), kMostEvents, "events");
    });
    value_count_ = types.size();
    for (size_t i = 0; i < types.size(); ++i) {
      Event event{types[i].second == "count" ? std::optional(i) : std::nullopt, i, 1};
      if (event.samples && i + 1 < types.size() &&
          (types[i + 1].second != "count" || types[i].first.ends_with("samples")))
        event.total = ++i;
      profile::EventProfile description{.name = valid_utf8(types[i].first),
                                        .unit = valid_utf8(types[i].second)};
      for (const auto& [unit, scale] : kTimeUnits) {
        if (description.unit != unit) continue;
        description.unit = profile::kNanoseconds;
        event.scale = scale;
      }
      for (const std::string_view label : labels_)
        description.keys.push_back(label == profile::kStackKey ? "label.stack" : valid_utf8(label));
      description.keys.emplace_back(profile::kStackKey);
      if (!event.samples)
        description.notes.emplace_back(
            "the file has no counts, so each of its entries is one sample");
      builder_.add_event(std::move(description));
      events_.push_back(event);
    }
  }

  void read_label(std::string_view label, profile::Row& row) {
    const std::string_view name = text_in(label, pprof::Label::kKey);
    const uint64_t number = number_in(label, pprof::Label::kNumber);
    if (is_thread(label)) {
      (name == "pid" ? row.pid : row.tid) = number;
      return;
    }
    const std::string_view text = text_in(label, pprof::Label::kString);
    row.key[std::ranges::find(labels_, name) - labels_.begin()] = builder_.intern(
        text.empty() ? std::to_string(static_cast<int64_t>(number)) : std::string(text));
  }

  void read_sample(std::string_view message) {
    using Field = pprof::Sample;
    profile::Row row{.key = std::vector(labels_.size(), builder_.intern(profile::kNone))};
    std::vector<uint64_t> values;
    const auto add_location = [&](uint64_t id) {
      const std::vector<profile::FrameId>& frames = with_id(locations_, id);
      row.stack.insert(row.stack.end(), frames.begin(), frames.end());
      check_limit(row.stack.size(), kDeepestStack, "frames in a stack");
    };
    const auto add_value = [&](uint64_t value) { values.push_back(value); };
    // Short lists are not packed.
    for_each_field<Field>(message, [&](Field field, uint64_t number, std::string_view bytes) {
      const auto for_each_number = [&](const auto& visit) {
        bytes.data() == nullptr ? visit(number) : for_each_packed(bytes, visit);
      };
      if (field == Field::kLocations) for_each_number(add_location);
      if (field == Field::kValues) for_each_number(add_value);
      if (field == Field::kLabel) read_label(bytes, row);
    });
    if (values.size() != value_count_) damaged_pprof();
    if (std::ranges::any_of(values, [](uint64_t value) { return value > INT64_MAX; }))
      throw Unreadable("it has negative values, as a difference of profiles does",
                       "give the two profiles, one with --base");
    std::ranges::reverse(row.stack);
    if (row.stack.empty())
      row.stack = {builder_.intern(profile::Frame{builder_.intern("[unknown]")})};
    if (const profile::Frame& leaf = builder_.frame(row.stack.back());
        leaf.module != 0 && !leaf.kernel)
      row.stack.back() = builder_.sampled_at(row.stack.back(), leaf.offset);
    for (size_t index = 0; const Event& event : events_) {
      row.total = values[event.total] * event.scale;
      row.samples = std::max<uint64_t>(event.samples ? values[*event.samples] : 0, row.total != 0);
      if (row.samples != 0) {
        check_limit(++row_count_, kMostRows, "rows");
        check_limit(frame_count_ += row.stack.size(), kMostFrames, "frames");
        builder_.add_row(index, row);
      }
      ++index;
    }
  }

  std::string_view bytes_;
  profile::Builder builder_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> labels_;
  std::vector<Event> events_;
  absl::flat_hash_map<uint64_t, std::string_view> mappings_;
  absl::flat_hash_map<uint64_t, profile::Frame> functions_;
  absl::flat_hash_map<uint64_t, std::vector<profile::FrameId>> locations_;  // Innermost first.
  std::string program_;
  size_t value_count_ = 0;
  size_t row_count_ = 0;
  size_t frame_count_ = 0;
};

}  // namespace

profile::Profile read_foreign_pprof(std::string_view bytes) {
  return ForeignPprofReader(bytes).read();
}

}  // namespace bpfsamp::formats
