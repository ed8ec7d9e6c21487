#include <algorithm>
#include <cmath>
#include <deque>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "base/text.h"
#include "formats/json.h"
#include "formats/json_tree.h"
#include "formats/readers.h"
#include "formats/slices.h"
#include "profile/builder.h"
#include "profile/time_axis.h"

namespace bpfsamp::formats {
namespace {

[[noreturn]] void reject(std::string_view name, std::string_view expected) {
  throw Unreadable(fmt::format("its \"{}\" is missing or is not {}", name, expected), kNotOurs);
}

// Typed access to an object. A member that is absent is empty or zero, unless it is required.
class Members {
 public:
  Members(const JsonTree& object, std::string_view name) : object_(object) {
    if (!object.is_object()) reject(name, "an object");
  }

  [[nodiscard]] const JsonTree* find(std::string_view name) const {
    const auto member = all().find(name);
    return member == all().end() ? nullptr : &member->second;
  }
  [[nodiscard]] const JsonTree::object_t& all() const {
    return object_.get_ref<const JsonTree::object_t&>();
  }
  void require(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (find(name) == nullptr)
        throw Unreadable(fmt::format("a \"{}\" is missing", name), kNotOurs);
    }
  }

  [[nodiscard]] std::string text(std::string_view name) const {
    return typed<std::string>(name, "a string");
  }
  [[nodiscard]] bool flag(std::string_view name) const {
    return typed<bool>(name, "true or false");
  }
  [[nodiscard]] const JsonTree::array_t& array(std::string_view name) const {
    return typed<JsonTree::array_t>(name, "an array");
  }
  [[nodiscard]] Members object(std::string_view name) const {
    static const JsonTree kEmpty = JsonTree::object();
    return {find(name) != nullptr ? *find(name) : kEmpty, name};
  }
  [[nodiscard]] std::vector<std::string> texts(std::string_view name) const {
    std::vector<std::string> list;
    for (const JsonTree& item : array(name)) {
      if (!item.is_string()) reject(name, "an array of strings");
      list.push_back(item.get_ref<const std::string&>());
    }
    return list;
  }
  // Also from a string, and from "1e+17" as jq writes large numbers.
  [[nodiscard]] uint64_t count(std::string_view name) const {
    const JsonTree* value = find(name);
    if (value == nullptr) return 0;
    if (value->is_string()) {
      if (const auto number = parse_number(text(name))) return *number;
    } else if (const long double number = real(name);
               number >= 0 && number < 0x1p64L && number == std::trunc(number)) {
      return static_cast<uint64_t>(number);
    }
    reject(name, "a whole number of 64 bits");
  }
  [[nodiscard]] long double real(std::string_view name) const {
    const JsonTree* value = find(name);
    if (value != nullptr && value->is_number()) return value->get<long double>();
    if (value != nullptr && value->is_string()) {
      const long double special = std::strtold(text(name).c_str(), nullptr);
      if (!std::isfinite(special)) return special;
    }
    reject(name, "a number");
  }
  [[nodiscard]] profile::Reasons reasons(std::string_view name) const {
    const Members counts = object(name);
    profile::Reasons all;
    for (const auto& [reason, value] : counts.all()) all[reason] = counts.count(reason);
    return all;
  }

 private:
  template <typename T>
  const T& typed(std::string_view name, std::string_view expected) const {
    static const T kAbsent{};
    const JsonTree* member = find(name);
    const T* value = member == nullptr ? &kAbsent : member->get_ptr<const T*>();
    if (value == nullptr) reject(name, expected);
    return *value;
  }

  const JsonTree& object_;
};

std::vector<uint32_t> ids_in(const Members& object, std::string_view name) {
  const JsonTree* list = object.find(name);
  if (list == nullptr) return {};
  if (!list->is_binary()) reject(name, "a list of frames");
  std::vector<uint32_t> ids(list->get_binary().size() / sizeof(uint32_t));
  std::ranges::copy(list->get_binary(), reinterpret_cast<uint8_t*>(ids.data()));
  return ids;
}

template <typename Number>
std::vector<Number> numbers_in(const Members& object, std::string_view name) {
  std::vector<Number> numbers;
  for (const JsonTree& item : object.array(name)) {
    if (!item.is_number_integer()) reject(name, "a list of whole numbers");
    numbers.push_back(item.get<Number>());
  }
  return numbers;
}

profile::Profile description_from(const Members& top) {
  profile::Profile profile{.start_unix_ns = top.count("start_unix_ns"),
                           .duration_ns = top.count("duration_ns"),
                           .scope = top.text("scope"),
                           .slice_ns = top.count("slice_ns"),
                           .gaps_ns = top.count("gaps_ns"),
                           .is_of_processes = top.flag("is_of_processes")};
  if (top.find("runs") != nullptr) profile.runs = top.count("runs");
  if (profile.slice_ns != 0 &&
      profile.slice_ns != profile::slice_length_for(profile.duration_ns, profile.slice_ns))
    reject("slice_ns", "a length that slices can have");
  return profile;
}

profile::Histogram histogram_from(const Members& hist) {
  profile::Histogram result;
  for (const JsonTree& item : hist.array("buckets")) {
    const Members bucket(item, "buckets");
    const long double id = bucket.real("id");
    const long double min = bucket.real("min");
    const long double max = bucket.real("max");
    const long double lowest = result.buckets.empty() ? INT32_MIN : result.buckets.back().id + 1.0L;
    if (!(id >= lowest && id <= INT32_MAX) || min > max) reject("buckets", "in ascending order");
    result.add({static_cast<int32_t>(id), bucket.count("count"), min, max}, 0);
  }
  if (!result.buckets.empty()) result.sum = hist.real("sum");
  return result;
}

profile::Accounting accounting_from(const Members& samples, const Members& counter) {
  samples.require({"seen", "filtered", "counted", "lost"});
  profile::Accounting result{samples.count("seen"),
                             samples.count("filtered"),
                             samples.count("counted"),
                             samples.reasons("lost_by_reason"),
                             samples.reasons("truncated_by_reason"),
                             samples.reasons("details"),
                             counter.count("value"),
                             counter.count("periods_seen"),
                             counter.count("enabled_ns"),
                             counter.count("running_ns")};
  const uint64_t lost = samples.count("lost");
  if (lost < result.lost_total()) reject("lost", "the sum of its reasons");
  if (const uint64_t unexplained = lost - result.lost_total(); unexplained > 0) {
    result.lost["unknown"] += unexplained;
  }
  return result;
}

profile::EventProfile event_from(const Members& event) {
  event.require({"name", "samples", "rows"});
  if (!event.array("rows").empty()) reject("rows", "an array of objects");
  return {.name = event.text("name"),
          .unit = event.find("unit") != nullptr ? event.text("unit") : "count",
          .frequency = event.count("frequency"),
          .period = event.count("period"),
          .keys = event.texts("keys"),
          .hist = event.text("hist"),
          .hist_is_float = event.flag("hist_is_float"),
          .vector_source = event.text("vector_source"),
          .notes = event.texts("notes"),
          .samples = accounting_from(event.object("samples"), event.object("counter")),
          .is_count = event.flag("is_count"),
          .weight = event.text("weight"),
          .hist_unit = event.text("hist_unit")};
}

profile::Metric::Value metric_value_from(const Members& object) {
  profile::Metric::Value value{.has_too_few_samples = object.flag("too_few_samples")};
  if (const JsonTree* number = object.find("value"); number != nullptr && !number->is_null())
    value.number = static_cast<double>(object.real("value"));
  if (object.find("error") != nullptr) value.error = static_cast<double>(object.real("error"));
  if (!std::isfinite(value.number.value_or(0)) || !std::isfinite(value.error))
    reject("value", "finite");
  return value;
}

profile::Metric metric_from(const Members& object) {
  object.require({"name", "rows"});
  profile::Metric metric{object.text("name"), object.text("unit"), object.texts("events"),
                         object.texts("keys"), metric_value_from(object)};
  check_limit(metric.keys.size(), kMostKeys, "keys");
  for (const JsonTree& item : object.array("rows")) {
    const Members row(item, "rows");
    std::vector<std::string> key;
    for (const std::string& name : metric.keys) key.push_back(row.object("key").text(name));
    metric.rows.emplace(std::move(key), metric_value_from(row));
  }
  return metric;
}

// Rows and locations leave the tree as soon as they are parsed. They are joined at the end, since
// the members of an object may come in any order.
class JsonReader {
 public:
  profile::Profile read(std::string_view text) && {
    const JsonTree tree = parse_json(
        text, {[&](const JsonPath& path, const JsonTree& object) { return take(path, object); },
               [&](std::string_view label) { return number_label(label); }});
    const Members top(tree, "document");
    check_version(top);
    if (top.find("events") == nullptr) reject("events", "an array");
    check_limit(top.array("events").size(), kMostEvents, "events");
    description_ = description_from(top);
    builder_.merge(description_);
    for (const JsonTree& event : top.array("events")) add_event(Members(event, "events"));
    profile::Profile profile = std::move(builder_).finish();
    check_limit(top.array("metrics").size(), kMostEvents, "metrics");
    for (const JsonTree& metric : top.array("metrics"))
      profile.metrics.push_back(metric_from(Members(metric, "metrics")));
    return profile;
  }

 private:
  struct ParsedRow {
    std::vector<profile::StringId> key_names;  // Beside row.key.
    std::vector<uint32_t> locations;           // Beside row.stack, which holds labels.
    profile::Row row;
    PackedSlices slices;
  };

  static void check_version(const Members& top) {
    const JsonTree* version = top.find("version");
    if (version == nullptr || !version->is_number_unsigned()) {
      throw Unreadable("it is JSON, but not a result of bpfsamp", kNotOurs);
    }
    if (top.count("version") != kJsonVersion) {
      throw Unreadable(fmt::format("it has format version {}, and this bpfsamp reads version {}",
                                   top.count("version"), kJsonVersion),
                       "open it with the bpfsamp that wrote it, or a newer one");
    }
  }

  bool take(const JsonPath& path, const JsonTree& object) {
    const bool is_location = path.size() == 2 && path[0].name == "locations";
    const bool is_row = path.size() == 4 && path[0].name == "events" && path[2].name == "rows";
    if (!is_location && !is_row) return false;
    // The version, where it comes first, explains a strange row better than the row can.
    if (const Members top(*path[0].container, ""); top.find("version") != nullptr)
      check_version(top);
    if (is_location) {
      take_location(Members(object, "locations"));
    } else {
      check_limit(path[1].index + 1, kMostEvents, "events");
      take_row(rows_[path[1].index], Members(object, "rows"));
    }
    return true;
  }

  uint32_t number_label(std::string_view label) {
    const auto [place, is_new] =
        label_ids_.try_emplace(absl::string_view(label.data(), label.size()), labels_.size());
    if (is_new) labels_.emplace_back(label);
    return place->second;
  }

  void take_location(const Members& location) {
    check_limit(locations_.size() + 1, kMostRows, "locations");
    locations_.push_back({.module = builder_.intern(location.text("module")),
                          .build_id = builder_.intern(location.text("build_id")),
                          .source = builder_.intern(location.text("source")),
                          .line = static_cast<uint32_t>(location.count("line")),
                          .kernel = location.flag("kernel"),
                          .inlined = location.flag("inlined"),
                          .offset = location.count("offset"),
                          .start_line = static_cast<uint32_t>(location.count("start_line")),
                          .runtime = builder_.intern(location.text("runtime")),
                          .is_sampled = location.flag("sampled")});
  }

  void take_row(std::deque<ParsedRow>& rows, const Members& row) {
    row.require({"key", "samples", "total"});
    const Members key = row.object("key");
    check_limit(key.all().size(), kMostKeys, "keys");
    ParsedRow common;
    for (const auto& [name, value] : key.all()) {
      common.key_names.push_back(builder_.intern(name));
      common.row.key.push_back(name == profile::kStackKey ? 0 : builder_.intern(key.text(name)));
      if (first_key_names_.size() < kMostKeys) first_key_names_[common.key_names.back()] = name;
    }
    common.row.stack = ids_in(key, "stack");
    if (row.array("parts").empty()) return add_part(rows, std::move(common), row);
    for (const JsonTree& part : row.array("parts")) add_part(rows, common, Members(part, "parts"));
  }

  void add_part(std::deque<ParsedRow>& rows, ParsedRow parsed, const Members& part) {
    check_limit(++row_count_, kMostRows, "rows");
    check_limit(frame_count_ += parsed.row.stack.size(), kMostFrames, "frames");
    parsed.row.samples = part.count("samples");
    parsed.row.total = part.count("total");
    parsed.row.hist = histogram_from(part.object("hist"));
    parsed.row.pid = part.count("pid");
    parsed.row.tid = part.count("tid");
    parsed.slices = {numbers_in<int64_t>(part, "slices"),
                     numbers_in<uint64_t>(part, "slice_totals"),
                     numbers_in<int64_t>(part, "slice_buckets")};
    parsed.locations = ids_in(part, "locations");
    if (!parsed.locations.empty() && parsed.locations.size() != parsed.row.stack.size()) {
      reject("locations", "as long as the stack");
    }
    rows.push_back(std::move(parsed));
  }

  profile::FrameId frame_of(uint32_t label_id, std::optional<uint32_t> location) {
    if (label_id >= labels_.size()) reject("stack", "an array of strings");
    if (location && *location >= locations_.size()) reject("locations", "complete");
    const auto [place, is_new] = frames_.try_emplace({label_id, location.value_or(UINT32_MAX)});
    if (!is_new) return place->second;
    std::string_view label = labels_[label_id];
    profile::Frame frame = location ? locations_[*location] : profile::Frame{.kernel = true};
    frame.kernel = frame.kernel && label.ends_with(profile::kKernelSuffix);
    if (frame.kernel) label.remove_suffix(profile::kKernelSuffix.size());
    frame.function = builder_.intern(label);
    return place->second = builder_.intern(frame);
  }

  void add_event(const Members& description) {
    profile::EventProfile event = event_from(description);
    std::deque<ParsedRow>& rows = rows_[event_count_++];
    if (description.find("keys") == nullptr && !rows.empty()) {
      for (const auto name : rows.front().key_names) event.keys.push_back(first_key_names_[name]);
    }
    check_limit(event.keys.size(), kMostKeys, "keys");
    std::vector<profile::StringId> names;
    for (const std::string& name : event.keys) names.push_back(builder_.intern(name));
    const size_t index = builder_.add_event(std::move(event));
    for (; !rows.empty(); rows.pop_front()) builder_.add_row(index, resolve(rows.front(), names));
  }

  profile::Row resolve(ParsedRow& parsed, const std::vector<profile::StringId>& names) {
    profile::Row row = std::move(parsed.row);
    const std::vector<profile::StringId> values = std::exchange(row.key, {});
    if (values.size() > names.size()) reject("key", "what \"keys\" lists");
    for (const profile::StringId name : names) {
      const auto column = std::ranges::find(parsed.key_names, name);
      if (column == parsed.key_names.end()) reject("key", "what \"keys\" lists");
      row.key.push_back(values[column - parsed.key_names.begin()]);
    }
    for (size_t i = 0; i < row.stack.size(); ++i) {
      row.stack[i] = parsed.locations.empty() ? frame_of(row.stack[i], std::nullopt)
                                              : frame_of(row.stack[i], parsed.locations[i]);
    }
    unpack_slices(description_, parsed.slices, row);
    return row;
  }

  profile::Profile description_;
  profile::Builder builder_;
  absl::flat_hash_map<std::string, uint32_t> label_ids_;
  std::vector<std::string> labels_;
  std::vector<profile::Frame> locations_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, profile::FrameId> frames_;
  std::map<profile::StringId, std::string> first_key_names_;  // For a file without "keys".
  std::map<size_t, std::deque<ParsedRow>> rows_;              // By event.
  size_t event_count_ = 0;
  size_t row_count_ = 0;
  size_t frame_count_ = 0;
};

}  // namespace

profile::Profile read_json(std::string_view text) { return JsonReader().read(text); }

profile::Histogram read_json_histogram(std::string_view text) {
  const JsonHooks keep_all{[](const JsonPath&, const JsonTree&) { return false; },
                           [](std::string_view) { return uint32_t{0}; }};
  const JsonTree tree = parse_json(text, keep_all);
  return histogram_from(Members(tree, "hist"));
}

}  // namespace bpfsamp::formats
