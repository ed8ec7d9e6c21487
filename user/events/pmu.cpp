#include "events/pmu.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::events {
namespace {

constexpr std::array<std::string_view, 3> kConfigWords = {"config", "config1", "config2"};

__u64& config_word(perf_event_attr& attr, int word) {
  if (word == 0) return attr.config;
  return word == 1 ? attr.config1 : attr.config2;
}

std::optional<FormatField> whole_word(std::string_view name) {
  const auto* word = std::ranges::find(kConfigWords, name);
  if (word == kConfigWords.end()) return std::nullopt;
  return FormatField{static_cast<int>(word - kConfigWords.begin()), ~uint64_t{0}};
}

std::optional<FormatField> find_field(const Pmu& pmu, const std::string& name) {
  // Nova Lake's driver renamed this field, but its tables did not.
  const bool renamed = name == "offcore_rsp" && pmu.fields.contains("offmodule_rsp");
  const auto field = pmu.fields.find(renamed ? "offmodule_rsp" : name);
  return field == pmu.fields.end() ? whole_word(name) : field->second;
}

Unexpected unknown_field(const Pmu& pmu, const std::string& name) {
  std::vector<std::string> names = {"period", "freq", "name"};
  for (const auto& field : pmu.fields) names.push_back(field.first);
  const std::string nearest = nearest_name(name, names);
  return mistake(fmt::format("the PMU '{}' has no term '{}'", pmu.name, name),
                 nearest.empty() ? fmt::format("it has {}", fmt::join(names, ", "))
                                 : fmt::format("did you mean '{}'?", nearest));
}

uint64_t deposit_bits(uint64_t value, uint64_t mask) {
  uint64_t bits = 0;
  for (; mask != 0; mask &= mask - 1, value >>= 1) {
    if ((value & 1) != 0) bits |= mask & -mask;
  }
  return bits;
}

}  // namespace

std::optional<FormatField> parse_field(std::string_view format) {
  const auto [word, ranges] = split_prefix(format);
  std::optional<FormatField> field = whole_word(word);
  const Result<CpuList> bits = parse_cpu_list(ranges);  // The notation is the same.
  if (!field || !bits || bits->empty() || bits->back() > 63) return std::nullopt;
  field->mask = 0;
  for (const int bit : *bits) field->mask |= uint64_t{1} << bit;
  return field;
}

Pmu::Kind read_pmu_kind(const std::string& devices, const std::string& name) {
  const auto has = [&](const char* file) {
    return access(fmt::format("{}/{}/{}", devices, name, file).c_str(), F_OK) == 0;
  };
  if (name == "cpu" || has("cpus")) return Pmu::Kind::kCore;
  return has("cpumask") && !name.starts_with("ibs_") ? Pmu::Kind::kUncore : Pmu::Kind::kOther;
}

Result<Pmu> read_pmu(const std::string& devices, const std::string& name) {
  const std::string folder = devices + '/' + name;
  Pmu pmu{.name = name, .kind = read_pmu_kind(devices, name)};
  const auto type = parse_number(TRY(read_value(folder + "/type")));
  if (!type || *type > UINT32_MAX) return failure(folder + "/type does not hold a PMU's number");
  pmu.type = *type;
  if (const auto cpus = read_value(folder + "/cpus"); cpus && !cpus->empty()) {
    pmu.cpus = TRY(parse_cpu_list(*cpus));
  }
  for (const std::string& term : list_directory(folder + "/format")) {
    const auto field = parse_field(TRY(read_value(fmt::format("{}/format/{}", folder, term))));
    if (field) pmu.fields[lower_case(term)] = *field;
  }
  for (const std::string& alias : list_directory(folder + "/events")) {
    if (alias.find('.') != std::string::npos) continue;  // NAME.scale, NAME.unit and the like.
    const std::string terms = TRY(read_value(fmt::format("{}/events/{}", folder, alias)));
    // A hybrid PMU's driver pads them with zeros.
    pmu.aliases[lower_case(alias)] = terms.substr(0, terms.find('\0'));
  }
  pmu.max_precise = parse_number(read_value(folder + "/caps/max_precise").value_or(""));
  pmu.model = read_value(folder + "/caps/pmu_name").value_or("");
  return pmu;
}

bool is_field(const Pmu& pmu, const std::string& name) { return find_field(pmu, name).has_value(); }

Result<uint64_t> term_number(const PmuTerm& term) {
  if (const auto number = parse_number(term.value.value_or("1"))) return *number;
  return mistake(fmt::format("the value of '{}' is not a 64-bit number: '{}'", term.name,
                             term.value.value_or("")),
                 "write it in decimal, or in hexadecimal after 0x");
}

Status encode_terms(const Pmu& pmu, const Terms& terms, perf_event_attr& attr) {
  // Fields may overlap, as POWER's do, so all are cleared before any is set.
  std::array<uint64_t, kConfigWords.size()> cleared{};
  std::array<uint64_t, kConfigWords.size()> set{};
  std::set<std::string_view> seen;
  for (const PmuTerm& term : terms) {
    const std::optional<FormatField> field = find_field(pmu, term.name);
    if (!field) return unknown_field(pmu, term.name);
    if (!seen.insert(term.name).second) {
      return mistake(fmt::format("the term '{}' is given twice", term.name));
    }
    const uint64_t value = TRY(term_number(term));
    const int width = std::popcount(field->mask);
    if (width < 64 && value >> width != 0) {
      return mistake(fmt::format("{}={:#x} is too wide for its field of {} bits on the PMU '{}'",
                                 term.name, value, width, pmu.name),
                     fmt::format("the maximum is {:#x}", (uint64_t{1} << width) - 1));
    }
    cleared[field->word] |= field->mask;
    set[field->word] |= deposit_bits(value, field->mask);
  }
  for (int word = 0; word < std::ssize(kConfigWords); ++word) {
    config_word(attr, word) = (config_word(attr, word) & ~cleared[word]) | set[word];
  }
  return {};
}

}  // namespace bpfsamp::events
