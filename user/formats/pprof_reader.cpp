#include <algorithm>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "formats/pprof_fields.h"
#include "formats/protobuf.h"
#include "formats/slices.h"
#include "profile/builder.h"

namespace bpfsamp::formats {
namespace {

// Each pass over the file reads one kind of message, after the kinds that it refers to.
class PprofReader {
 public:
  PprofReader(std::string_view bytes, std::string_view description)
      : bytes_(bytes), description_(read_json(description)) {}

  profile::Profile read() && {
    const profile::Profile& description = description_;
    builder_.merge(description);
    read_all(pprof::Profile::kString, &PprofReader::read_string);
    read_all(pprof::Profile::kMapping, &PprofReader::read_mapping);
    read_all(pprof::Profile::kFunction, &PprofReader::read_function);
    read_all(pprof::Profile::kLocation, &PprofReader::read_location);
    for (const profile::EventProfile& event : description.events) {
      Event& known = events_.emplace_back(Event{.has_stack = event.has_stack()});
      for (const std::string& key : event.keys) known.keys.push_back(builder_.intern(key));
    }
    read_all(pprof::Profile::kSample, &PprofReader::read_sample);
    profile::Profile profile = std::move(builder_).finish();
    profile.metrics = description.metrics;
    return profile;
  }

 private:
  struct Event {
    bool has_stack;
    std::vector<profile::StringId> keys;
  };

  void read_all(pprof::Profile wanted, void (PprofReader::*read_one)(std::string_view)) {
    for_each_in(bytes_, wanted, [&](std::string_view bytes) { (this->*read_one)(bytes); });
  }

  template <typename Field>
  profile::StringId string_in(std::string_view message, Field field) const {
    const uint64_t index = number_in(message, field);
    if (index >= strings_.size()) damaged_pprof();
    return strings_[index];
  }

  void read_string(std::string_view text) { strings_.push_back(builder_.intern(text)); }

  void read_mapping(std::string_view message) {
    using Field = pprof::Mapping;
    mappings_[number_in(message, Field::kId)] = {.module = string_in(message, Field::kFile),
                                                 .build_id = string_in(message, Field::kBuildId)};
  }

  void read_function(std::string_view message) {
    using Field = pprof::Function;
    const profile::StringId name = string_in(
        message, find_number(message, Field::kSystemName) ? Field::kSystemName : Field::kName);
    functions_[number_in(message, Field::kId)] = {
        .function = name,
        .source = string_in(message, Field::kFile),
        .kernel = name != string_in(message, Field::kName),
        .start_line = static_cast<uint32_t>(number_in(message, Field::kStartLine)),
        .runtime = string_in(message, Field::kRuntime)};
  }

  void read_location(std::string_view message) {
    using Field = pprof::Location;
    check_limit(locations_.size() + 1, kMostRows, "locations");
    const profile::Frame& mapping = with_id(mappings_, number_in(message, Field::kMapping));
    const uint64_t address = number_in(message, Field::kAddress);
    std::vector<profile::Frame> frames;
    for_each_field<Field>(message, [&](Field field, uint64_t, std::string_view line) {
      if (field != Field::kLine) return;
      check_limit(frames.size() + 1, kDeepestStack, "frames in a stack");
      profile::Frame frame = with_id(functions_, number_in(line, pprof::Line::kFunction));
      frame.module = mapping.module;
      frame.build_id = mapping.build_id;
      frame.line = number_in(line, pprof::Line::kNumber);
      frame.offset = find_number(line, pprof::Line::kOffset).value_or(address);
      frame.is_sampled = number_in(line, pprof::Line::kIsSampled) != 0;
      if (!frames.empty()) frames.back().inlined = true;
      frames.push_back(frame);
    });
    std::vector<profile::FrameId>& ids = locations_[number_in(message, Field::kId)];
    for (const profile::Frame& frame : frames) ids.push_back(builder_.intern(frame));
  }

  void read_sample(std::string_view message) {
    using Field = pprof::Sample;
    const uint64_t index = number_in(message, Field::kEvent);
    if (index >= events_.size()) damaged_pprof();
    const Event& event = events_[index];
    profile::Row row{.key = std::vector<profile::StringId>(event.keys.size())};
    stack_.clear();
    size_t value_count = 0;
    PackedSlices slices;
    for_each_field<Field>(message, [&](Field field, uint64_t, std::string_view bytes) {
      if (field == Field::kLocations && event.has_stack) {
        for_each_packed(bytes, [&](uint64_t id) {
          const std::vector<profile::FrameId>& frames = with_id(locations_, id);
          stack_.insert(stack_.end(), frames.begin(), frames.end());
          check_limit(stack_.size(), kDeepestStack, "frames in a stack");
        });
      } else if (field == Field::kValues) {
        for_each_packed(bytes, [&](uint64_t value) {
          if (value_count / 2 == index) (value_count % 2 == 0 ? row.samples : row.total) = value;
          ++value_count;
        });
      } else if (field == Field::kLabel) {
        const profile::StringId name = string_in(bytes, pprof::Label::kKey);
        if (const std::optional<uint64_t> id = find_number(bytes, pprof::Label::kNumber)) {
          (builder_.text(name) == "pid" ? row.pid : row.tid) = *id;
          return;
        }
        for (size_t column = 0; column < row.key.size(); ++column) {
          if (event.keys[column] == name) row.key[column] = string_in(bytes, pprof::Label::kString);
        }
      } else if (field == Field::kSliceTotals) {
        for_each_packed(bytes, [&](uint64_t total) { slices.totals.push_back(total); });
      } else if (field == Field::kSlices || field == Field::kSliceBuckets) {
        std::vector<int64_t>& numbers = field == Field::kSlices ? slices.samples : slices.buckets;
        for_each_packed(bytes,
                        [&](uint64_t n) { numbers.push_back(protozero::decode_zigzag64(n)); });
      } else if (field == Field::kHistogram) {
        row.hist = read_json_histogram(bytes);
      }
    });
    if (value_count != 2 * events_.size()) damaged_pprof();
    check_limit(++row_count_, kMostRows, "rows");
    check_limit(frame_count_ += stack_.size(), kMostFrames, "frames");
    row.stack.assign(stack_.rbegin(), stack_.rend());
    unpack_slices(description_, slices, row);
    builder_.add_row(index, std::move(row));
  }

  std::string_view bytes_;
  const profile::Profile description_;
  profile::Builder builder_;
  std::vector<Event> events_;
  std::vector<profile::StringId> strings_;
  absl::flat_hash_map<uint64_t, profile::Frame> mappings_;
  absl::flat_hash_map<uint64_t, profile::Frame> functions_;
  absl::flat_hash_map<uint64_t, std::vector<profile::FrameId>> locations_;  // Innermost first.
  std::vector<profile::FrameId> stack_;
  size_t row_count_ = 0;
  size_t frame_count_ = 0;
};

}  // namespace

profile::Profile read_pprof(std::string_view bytes) {
  std::string_view description;
  bool has_types = false;
  try {
    for_each_field<pprof::Profile>(bytes, [&](auto field, uint64_t, std::string_view content) {
      if (field == pprof::Profile::kDescription) description = content;
      has_types = has_types || field == pprof::Profile::kSampleType;
    });
  } catch (const protozero::exception&) {
    has_types = false;
  }
  if (description.empty() && bytes.starts_with(kStartOfOurPprof))
    throw Unreadable("it is cut short: the pprof data ends early", kCopyAgain);
  if (description.empty() && !has_types)
    throw Unreadable("it is neither JSON, nor whole pprof, nor folded stacks", kNotOurs);
  try {
    return description.empty() ? read_foreign_pprof(bytes) : PprofReader(bytes, description).read();
  } catch (const protozero::exception&) {
    damaged_pprof();
  }
}

}  // namespace bpfsamp::formats
