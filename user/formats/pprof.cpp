#include "formats/pprof.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <protozero/pbf_builder.hpp>

#include "base/text.h"
#include "formats/gzip.h"
#include "formats/heading.h"
#include "formats/json.h"
#include "formats/pprof_fields.h"
#include "formats/slices.h"
#include "profile/comparison_views.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

using protozero::pbf_builder;

bool is_shortened_by_pprof(std::string_view name) {
  return name.find('<') != name.npos ||
         (name.find('(') != name.npos &&
          (name.find("::") != name.npos || name.find_first_of(">[]") != name.npos));
}

std::string as_typed(const profile::EventProfile& event) { return event.name; }

// What one sample stands for. Some stores multiply the number of samples by it.
uint64_t period_of(const profile::EventProfile& event) {
  if (event.weight.empty() && event.period != 0) return event.period;
  if (event.weight.empty() && event.frequency != 0 && event.unit == profile::kNanoseconds)
    return 1'000'000'000 / event.frequency;
  return event.rows_total() / std::max<uint64_t>(event.samples.counted, 1);
}

// The fields of a message may come in any order, so each string, function and location is written
// where it is first needed.
class PprofWriter {
 public:
  // With two sides, each base event precedes its counterpart.
  PprofWriter(const profile::Profile& profile, TypeName type_name, Sink& sink, size_t sides = 1)
      : profile_(profile),
        type_name_(type_name),
        sides_(sides),
        sink_(sink),
        plain_locations_(profile.frames.size()) {}

  void write() {
    // First, so that a difference does not start as a result does.
    if (sides_ == 2) write_number(pprof::Profile::kTime, profile_.start_unix_ns);
    string_id("");
    write_types();
    write_mappings();
    for (size_t index = 0; index < profile_.events.size(); ++index) {
      for (const profile::Row& row : profile_.events[index].rows) write_sample(index, row);
    }
    if (sides_ == 1) write_description();
  }

 private:
  template <typename Field, typename Fill>
  void write_message(pprof::Profile field, const Fill& fill) {
    std::string content;
    pbf_builder<Field> message(content);
    fill(message);
    write_bytes(field, content);
  }

  void write_bytes(pprof::Profile field, const std::string& content) {
    field_.clear();
    pbf_builder<pprof::Profile>(field_).add_bytes(field, content);
    sink_ << field_;
  }

  void write_number(pprof::Profile field, uint64_t number) {
    field_.clear();
    pbf_builder<pprof::Profile>(field_).add_uint64(field, number);
    sink_ << field_;
  }

  uint64_t string_id(const std::string& text) {
    const auto [place, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) write_bytes(pprof::Profile::kString, valid_utf8(text));
    return place->second;
  }

  void write_type(pprof::Profile field, const std::string& type, const std::string& unit) {
    write_message<pprof::ValueType>(field, [&](auto& message) {
      message.add_uint64(pprof::ValueType::kType, string_id(type));
      message.add_uint64(pprof::ValueType::kUnit, string_id(unit));
    });
  }

  void write_types() {
    const auto& events = profile_.events;
    if (events.empty()) return write_type(pprof::Profile::kSampleType, "samples", "count");
    for (size_t index = 0; index < events.size(); index += sides_) {
      const profile::EventProfile& event = events[index];
      write_type(pprof::Profile::kSampleType,
                 events.size() == sides_ ? "samples" : type_name_(event) + "_samples", "count");
      write_type(pprof::Profile::kSampleType, type_name_(event), event.unit);
    }
    const profile::EventProfile& first = events.front();
    write_number(pprof::Profile::kDefaultSampleType, string_id(type_name_(first)));
    write_type(pprof::Profile::kPeriodType, type_name_(first), first.unit);
    write_number(pprof::Profile::kPeriod, period_of(first));
  }

  // pprof takes the first mapping for the main program, so the busiest one goes there.
  void write_mappings() {
    struct Use {
      uint64_t limit = 0;
      uint64_t samples = 0;
    };
    std::map<Module, Use> uses;
    for (const profile::Frame& frame : profile_.frames) {
      uint64_t& limit = uses[{frame.module, frame.build_id}].limit;
      limit = std::max(limit, frame.offset + 1);
    }
    for (const profile::EventProfile& event : profile_.events) {
      for (const profile::Row& row : event.rows) {
        if (row.stack.empty()) continue;
        const profile::Frame& root = profile_.frames[row.stack.front()];
        if (root.module != 0) uses[{root.module, root.build_id}].samples += row.samples;
      }
    }
    uses.try_emplace({});  // For frames that stand for keys.
    std::vector<std::pair<Module, Use>> order(uses.begin(), uses.end());
    std::ranges::stable_sort(order, std::greater(), [](auto& use) { return use.second.samples; });
    for (const auto& [module, use] : order) write_mapping(module, use.limit);
  }

  using Module = std::pair<profile::StringId, profile::StringId>;  // Path and build ID.

  void write_mapping(Module module, uint64_t limit) {
    using Field = pprof::Mapping;
    const uint64_t id = mappings_.size() + 1;
    mappings_[module] = id;
    write_message<Field>(pprof::Profile::kMapping, [&](auto& message) {
      message.add_uint64(Field::kId, id);
      message.add_uint64(Field::kLimit, limit);
      message.add_uint64(Field::kFile, string_id(profile_.strings[module.first]));
      message.add_uint64(Field::kBuildId, string_id(profile_.strings[module.second]));
      // Without these, pprof would name the frames anew from whatever file has that path now.
      for (const Field known :
           {Field::kHasFunctions, Field::kHasFiles, Field::kHasLines, Field::kHasInlines}) {
        message.add_bool(known, true);
      }
    });
  }

  uint64_t function_id(const profile::Frame& frame) {
    using Field = pprof::Function;
    const auto [place, is_new] = functions_.try_emplace(
        {frame.function, frame.source, frame.kernel, frame.start_line, frame.runtime},
        functions_.size() + 1);
    const uint64_t id = place->second;
    if (!is_new) return id;
    write_message<Field>(pprof::Profile::kFunction, [&](auto& message) {
      message.add_uint64(Field::kId, id);
      message.add_uint64(Field::kName, string_id(frame_label(profile_, frame)));
      // pprof takes a name that equals its system name for C++, and cuts out all <...> and (...).
      const std::string& name = profile_.strings[frame.function];
      if (frame.kernel || !is_shortened_by_pprof(name))
        message.add_uint64(Field::kSystemName, string_id(name));
      if (frame.start_line != 0) message.add_uint64(Field::kStartLine, frame.start_line);
      message.add_uint64(Field::kFile, string_id(profile_.strings[frame.source]));
      if (frame.runtime != 0)
        message.add_uint64(Field::kRuntime, string_id(profile_.strings[frame.runtime]));
    });
    return id;
  }

  // `frames` is a function and those inlined into it, innermost first.
  uint64_t write_location(const std::vector<profile::Frame>& frames) {
    using Field = pprof::Location;
    const profile::Frame& inner = frames.front();
    write_message<Field>(pprof::Profile::kLocation, [&](auto& message) {
      message.add_uint64(Field::kId, ++location_count_);
      message.add_uint64(Field::kMapping, mappings_.at(Module(inner.module, inner.build_id)));
      message.add_uint64(Field::kAddress, inner.offset);
      for (const profile::Frame& frame : frames) {
        pbf_builder<pprof::Line> line(message, Field::kLine);
        line.add_uint64(pprof::Line::kFunction, function_id(frame));
        line.add_uint64(pprof::Line::kNumber, frame.line);
        if (frame.offset != inner.offset) line.add_uint64(pprof::Line::kOffset, frame.offset);
        if (frame.is_sampled) line.add_bool(pprof::Line::kIsSampled, true);
      }
    });
    return location_count_;
  }

  uint64_t location_id(std::span<const profile::FrameId> ids) {
    uint64_t& id = ids.size() == 1 ? plain_locations_[ids[0]]
                                   : inlined_locations_[std::vector(ids.begin(), ids.end())];
    if (id != 0) return id;
    std::vector<profile::Frame> frames;
    for (const profile::FrameId frame : std::views::reverse(ids)) {
      frames.push_back(profile_.frames[frame]);
    }
    return id = write_location(frames);
  }

  // Innermost first. Without a stack the keys stand in for it, or pprof would show nothing.
  void find_locations(const profile::EventProfile& event, const profile::Row& row) {
    locations_.clear();
    if (!event.has_stack()) {
      for (const profile::StringId key : std::views::reverse(row.key)) {
        uint64_t& id = key_locations_[key];
        if (id == 0) id = write_location({{.function = key}});
        locations_.push_back(id);
      }
    }
    for (size_t end = row.stack.size(); end > 0;) {
      size_t start = end - 1;
      while (start > 0 && profile_.frames[row.stack[start]].inlined) --start;
      locations_.push_back(location_id({&row.stack[start], end - start}));
      end = start;
    }
  }

  void write_sample(size_t index, const profile::Row& row) {
    using Field = pprof::Sample;
    const profile::EventProfile& event = profile_.events[index];
    find_locations(event, row);
    const bool is_base = sides_ == 2 && index % 2 == 0;
    values_.assign(2 * profile_.events.size() / sides_, 0);
    values_[2 * (index / sides_)] = is_base ? 0 - row.samples : row.samples;
    values_[(2 * (index / sides_)) + 1] = is_base ? 0 - row.total : row.total;
    write_message<Field>(pprof::Profile::kSample, [&](auto& message) {
      message.add_packed_uint64(Field::kLocations, locations_.begin(), locations_.end());
      message.add_packed_uint64(Field::kValues, values_.begin(), values_.end());
      for (size_t column = 0; column < row.key.size(); ++column) {
        if (row.key[column] == 0) continue;  // pprof has no empty labels.
        pbf_builder<pprof::Label> label(message, Field::kLabel);
        label.add_uint64(pprof::Label::kKey, string_id(event.keys[column]));
        label.add_uint64(pprof::Label::kString, string_id(profile_.strings[row.key[column]]));
      }
      if (is_base) {
        pbf_builder<pprof::Label> label(message, Field::kLabel);
        label.add_uint64(pprof::Label::kKey, string_id("pprof::base"));
        label.add_uint64(pprof::Label::kString, string_id("true"));
      }
      if (sides_ == 2) return;
      for (const auto& [name, id] : {std::pair("pid", row.pid), std::pair("tid", row.tid)}) {
        if (id == 0) continue;
        pbf_builder<pprof::Label> label(message, Field::kLabel);
        label.add_uint64(pprof::Label::kKey, string_id(name));
        label.add_uint64(pprof::Label::kNumber, id);
      }
      const PackedSlices slices = pack_slices(profile_, row);
      message.add_packed_sint64(Field::kSlices, slices.samples.begin(), slices.samples.end());
      message.add_packed_uint64(Field::kSliceTotals, slices.totals.begin(), slices.totals.end());
      message.add_packed_sint64(Field::kSliceBuckets, slices.buckets.begin(), slices.buckets.end());
      if (index != 0) message.add_uint64(Field::kEvent, index);
      if (row.hist.buckets.empty()) return;
      message.add_bytes(Field::kHistogram, collect([&](Sink& json) {
                          write_json_histogram(row.hist, event.hist_is_float, json);
                        }));
    });
  }

  void write_description() {
    write_number(pprof::Profile::kTime, profile_.start_unix_ns);
    write_number(pprof::Profile::kDuration, profile_.duration_ns);
    profile::Profile description = profile_.description();
    description.metrics = profile_.metrics;
    write_number(pprof::Profile::kComment, string_id(title(profile_)));
    for (const profile::EventProfile& event : profile_.events) {
      description.events.push_back(event.description());
      for (const HeadingLine& line : heading(event)) {
        write_number(pprof::Profile::kComment, string_id(line.text));
      }
    }
    write_bytes(pprof::Profile::kDescription, to_json(description));
  }

  const profile::Profile& profile_;
  TypeName type_name_;
  const size_t sides_;
  Sink& sink_;
  absl::flat_hash_map<std::string, uint64_t> strings_;
  absl::flat_hash_map<Module, uint64_t> mappings_;
  absl::flat_hash_map<
      std::tuple<profile::StringId, profile::StringId, bool, uint32_t, profile::StringId>, uint64_t>
      functions_;
  std::vector<uint64_t> plain_locations_;  // By frame.
  absl::flat_hash_map<std::vector<profile::FrameId>, uint64_t> inlined_locations_;
  absl::flat_hash_map<profile::StringId, uint64_t> key_locations_;
  uint64_t location_count_ = 0;
  // Kept for their capacity.
  std::string field_;
  std::vector<uint64_t> locations_;
  std::vector<uint64_t> values_;
};

}  // namespace

void write_pprof(const profile::Profile& profile, Sink& sink) {
  write_gzip(sink, [&](Sink& plain) { PprofWriter(profile, as_typed, plain).write(); });
}

void write_comparison_pprof(const profile::Comparison& comparison, bool in_shares, Sink& sink) {
  const profile::Profile sides = divided_sides(comparison, in_shares);
  write_gzip(sink, [&](Sink& plain) { PprofWriter(sides, as_typed, plain, 2).write(); });
}

std::string to_pprof(const profile::Profile& profile) {
  return collect([&](Sink& sink) { write_pprof(profile, sink); });
}

std::string to_pprof(const profile::Profile& profile, TypeName type_name) {
  return collect([&](Sink& sink) {
    write_gzip(sink, [&](Sink& plain) { PprofWriter(profile, type_name, plain).write(); });
  });
}

}  // namespace bpfsamp::formats
