#include "sampler/namer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "base/arch.h"
#include "bpfsamp/code_address.h"
#include "collect/verdict_cache.h"
#include "profile/builder.h"

namespace bpfsamp::sampler {
namespace {

using profile::FrameId;
using profile::StringId;

constexpr std::string_view kUnknown = "[unknown]";
constexpr std::array<const char*, WALK_END_COUNT> kWalkEndNames = {
    "complete", "too_deep", "unreadable_stack", "stack_copy_exhausted", "unmapped_code", "no_rule"};

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

class Namer {
 public:
  Namer(const collect::Batch& batch, const query::Plan& plan, symbols::Symbolizer& symbolizer,
        profile::Builder& builder)
      : batch_(batch), plan_(plan), symbolizer_(symbolizer), builder_(builder) {}

  profile::Row row(const collect::Key& key, const collect::Counts& counts, double scale) {
    profile::Row row{.samples = counts.samples, .total = counts.total};
    if (scale != 1) row.total = std::llround(static_cast<double>(counts.total) * scale);
    for (size_t column = 0; column < plan_.columns.size(); ++column) {
      const bool is_stack = plan_.columns[column].kind == query::Column::Kind::kStack;
      row.key.push_back(is_stack ? 0 : column_value(column, key));
      if (is_stack) row.stack = stack(key);
    }
    if (plan_.hist) add_values(row.hist, key, counts);
    return row;
  }

 private:
  struct Place {
    std::vector<FrameId> frames;  // The function, then what was inlined into it.
    StringId function = 0;
    StringId module = 0;  // Without its directory.
    StringId source = 0;  // "file:line", if the query asks for it.
  };

  [[nodiscard]] const binary::CodeFile* file_of(uint64_t code) const {
    if (!code_is_in_file(code)) return nullptr;
    const auto file = batch_.files.find(code_file(code));
    return file == batch_.files.end() ? nullptr : file->second.get();
  }

  symbols::Location locate(uint64_t code) {
    if (code_is_kernel(code)) return symbolizer_.locate_kernel(code);
    if (const auto* file = file_of(code)) return symbolizer_.locate(*file, code_offset(code));
    return {.module = std::string(kUnknown), .frames = {{std::string(kUnknown)}}};
  }

  const Place& place(uint64_t code) {
    auto [entry, is_new] = places_.try_emplace(code);
    Place& place = entry->second;
    if (!is_new) return place;
    const symbols::Location location = locate(code);
    for (const binary::SourceFrame& source : location.frames) {
      const profile::Frame frame{.function = builder_.intern(source.function),
                                 .module = builder_.intern(location.module),
                                 .build_id = builder_.intern(location.build_id),
                                 .source = builder_.intern(source.source),
                                 .line = source.line,
                                 .kernel = code_is_kernel(code) != 0,
                                 .inlined = !place.frames.empty(),
                                 .offset = location.offset};
      if (place.frames.empty()) place.function = frame.function;
      place.frames.push_back(builder_.intern(frame));
    }
    place.module = builder_.intern(file_name(location.module));
    const binary::SourceFrame& innermost = location.frames.back();
    if (innermost.line != 0 && plan_.has(query::Column::Kind::kSrcline)) {
      place.source =
          builder_.intern(fmt::format("{}:{}", file_name(innermost.source), innermost.line));
    }
    return place;
  }

  // Spares reading debug information where the query has no other use for it.
  StringId function(uint64_t code) {
    const binary::CodeFile* file = file_of(code);
    if (file == nullptr) return place(code).function;
    const auto [entry, is_new] = functions_.try_emplace(code);
    if (is_new) entry->second = builder_.intern(symbolizer_.function(*file, code_offset(code)));
    return entry->second;
  }

  std::string data_name(uint64_t address, const collect::Key& key) {
    if (code_is_kernel(address)) {
      const std::string variable = symbolizer_.kernel_variable(address);
      return variable.empty() ? "[kernel]" : variable;
    }
    if (!key.data) return {};
    if (key.data->image) {
      std::string variable = symbolizer_.variable(*key.data->image, key.data->image_offset);
      if (!variable.empty()) return variable;
    }
    return key.data->region.empty() ? std::string(kUnknown) : key.data->region;
  }

  StringId or_none(std::string_view text) {
    return builder_.intern(text.empty() ? profile::kNone : text);
  }

  StringId column_value(size_t index, const collect::Key& key) {
    using Kind = query::Column::Kind;
    const query::Column& column = plan_.columns[index];
    const auto words = collect::query_key(key, plan_.key_words);
    if (plan_.is_missing(index, words)) return or_none({});
    const uint64_t word = words[column.word];
    switch (column.kind) {
      case Kind::kCgroup:
        return or_none(collect::cgroup_name(batch_.cgroups.at(word), column.name));
      case Kind::kSym:
        return function(word);
      case Kind::kDso:
        return place(word).module;
      case Kind::kSrcline:
        return place(word).source != 0 ? place(word).source : or_none({});
      case Kind::kDataSym:
        return or_none(data_name(word, key));
      default:
        return builder_.intern(plan_.format(index, words));
    }
  }

  // The interrupt comes a little after a precise sample: in the same function, in one that it has
  // called since, or in its caller.
  void make_leaf(uint64_t leaf) {
    constexpr size_t kSkidFrames = 3;
    const StringId function = place(leaf).function;
    for (size_t back = 1; back <= std::min(kSkidFrames, codes_.size()); ++back) {
      if (place(codes_[codes_.size() - back]).function == function) {
        codes_.resize(codes_.size() - back);
        break;
      }
    }
    codes_.push_back(leaf);
  }

  // POWER's kernel gives the link register as the second frame. That names the caller only until
  // the function has saved it; then it repeats the third frame, or points into the function itself.
  void drop_stale_link() {
    const size_t size = codes_.size();
    if (size < 2 || !code_is_kernel(codes_[size - 2])) return;
    const uint64_t link = codes_[size - 2];
    const StringId function = place(link).function;
    if ((size > 2 && link == codes_[size - 3]) || function == place(codes_.back()).function) {
      codes_.erase(codes_.end() - 2);
    }
  }

  std::vector<FrameId> stack(const collect::Key& key) {
    codes_.assign(key.words.rbegin(), key.words.rend() - plan_.key_words);
    if (kHostArch == Arch::kPowerPc) drop_stale_link();
    if (key.precise_leaf != 0) make_leaf(key.precise_leaf);
    std::vector<FrameId> frames;
    frames.reserve(codes_.size() + 1);
    if (key.end != WALK_COMPLETE) {
      frames.push_back(builder_.intern(profile::Frame{builder_.intern(profile::kTruncated)}));
    }
    if (codes_.empty()) codes_.push_back(0);
    for (const uint64_t code : codes_) {
      const Place& at = place(code);
      frames.insert(frames.end(), at.frames.begin(), at.frames.end());
    }
    return frames;
  }

  void add_values(profile::Histogram& histogram, const collect::Key& key,
                  const collect::Counts& counts) const {
    const std::optional<int32_t> bucket = plan_.bucket(collect::query_key(key, plan_.key_words));
    if (!bucket) return;
    const long double min = plan_.hist_number(counts.hist_min);
    const long double max = plan_.hist_number(counts.hist_max);
    long double sum = (min + max) / 2 * counts.samples;
    if (plan_.hist->type != query::NumberType::kFloat) {
      const auto bias = static_cast<__int128>(plan_.hist_number(0));
      sum =
          static_cast<long double>(static_cast<__int128>(counts.hist_sum) + bias * counts.samples);
    }
    histogram.add({*bucket, counts.samples, min, max}, sum);
  }

  const collect::Batch& batch_;
  const query::Plan& plan_;
  symbols::Symbolizer& symbolizer_;
  profile::Builder& builder_;
  absl::flat_hash_map<uint64_t, Place> places_;
  absl::flat_hash_map<uint64_t, StringId> functions_;
  std::vector<uint64_t> codes_;  // Root first.
};

}  // namespace

profile::Profile name_batch(collect::Batch batch, std::vector<profile::EventProfile> events,
                            const plan::Job& job, symbols::Symbolizer& symbolizer) {
  profile::Builder builder(job.options.max_keys);
  Namer namer(batch, job.plan, symbolizer, builder);
  for (size_t index = 0; index < events.size(); ++index) {
    collect::EventBatch& event = batch.events[index];
    profile::Accounting& accounting = event.accounting;
    for (const collect::CountedKey& row : event.rows) {
      if (row.key->end != WALK_COMPLETE) {
        accounting.truncated[kWalkEndNames[row.key->end]] += row.counts.samples;
      }
    }
    const bool multiplexed =
        accounting.running_ns > 0 && accounting.running_ns < accounting.enabled_ns;
    const double scale = multiplexed ? static_cast<double>(accounting.enabled_ns) /
                                           static_cast<double>(accounting.running_ns)
                                     : 1;
    events[index].samples = accounting;
    const size_t added = builder.add_event(std::move(events[index]));
    for (collect::CountedKey& row : event.rows) {
      builder.add_row(added, namer.row(*row.key, row.counts, scale));
      row.key.reset();
    }
  }
  return std::move(builder).finish();
}

}  // namespace bpfsamp::sampler
