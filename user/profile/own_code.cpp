#include "profile/own_code.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

namespace bpfsamp::profile {
namespace {

using Texts = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Texts starts) {
  return std::ranges::any_of(starts, [text](auto start) { return text.starts_with(start); });
}

bool holds_any(std::string_view text, Texts parts) {
  return std::ranges::any_of(parts, [text](auto part) { return text.find(part) != text.npos; });
}

// With -trimpath, the standard library's files are those whose import path has no domain.
bool is_go_library(std::string_view function, std::string_view source) {
  if (!source.ends_with(".go") && !source.ends_with(".s")) return false;
  if (function.starts_with("runtime.")) return true;
  if (source.starts_with('/'))
    return holds_any(source,
                     {"/usr/lib/go", "/usr/local/go/", "/usr/share/go-", "/golang.org/toolchain"});
  return !function.starts_with("main.") && source.find('.') > source.find('/');
}

class Tallies {
 public:
  void add(uint32_t label, FrameId frame, std::optional<uint32_t> caller, const Row& row,
           bool is_self, const Frame& place) {
    Tally& tally = tallies_[{label, place.module}];
    tally.function.total += row.total;
    tally.function.samples += row.samples;
    tally.function.hist.merge(row.hist);
    if (is_self) tally.function.self += row.total;
    auto& [weight, example] = tally.lines[{place.source, place.line}];
    example = frame;
    if ((weight += row.total) >= tally.line_total) {
      tally.line_total = weight;
      tally.function.frame = frame;
    }
    if (caller && (tally.callers[*caller] += row.total) > tally.function.caller_total) {
      tally.function.caller = caller;
      tally.function.caller_total = tally.callers[*caller];
    }
  }

  std::vector<HotFunction> heaviest_first() && {
    std::vector<HotFunction> all;
    for (auto& [key, tally] : tallies_) all.push_back(std::move(tally.function));
    std::ranges::sort(all, [](const HotFunction& a, const HotFunction& b) {
      return std::tie(b.total, b.samples, a.frame) < std::tie(a.total, a.samples, b.frame);
    });
    return all;
  }

 private:
  struct Tally {
    HotFunction function;
    uint64_t line_total = 0;
    absl::flat_hash_map<std::pair<StringId, uint32_t>, std::pair<uint64_t, FrameId>> lines;
    absl::flat_hash_map<uint32_t, uint64_t> callers;
  };

  absl::flat_hash_map<std::pair<uint32_t, StringId>, Tally> tallies_;  // By label and module.
};

}  // namespace

Origin origin_of(const Profile& profile, const Frame& frame) {
  const std::string_view function = profile.strings[frame.function];
  const std::string_view source = profile.strings[frame.source];
  const std::string_view module = profile.strings[frame.module];
  if (frame.kernel) return Origin::kKernel;
  if (frame.runtime != 0) {
    const bool is_library =
        holds_any(source, {"/lib/python", "/lib64/python", "-packages/", "/node_modules/"}) ||
        starts_with_any(source, {"<frozen ", "node:"}) ||
        starts_with_any(function, {"java.", "javax.", "jdk.", "sun.", "kotlin.", "scala."});
    return is_library ? Origin::kScriptLibrary : Origin::kOwnScript;
  }
  if (function == kTruncated || function == kSkid) return Origin::kKernel;
  if (function == "_start" || function.ends_with("@plt") || module == "[vdso]" ||
      starts_with_any(function, {"std::", "core::", "alloc::", "<std::", "<core::", "<alloc::",
                                 "__gnu_cxx::", "__rust_", "__rdl_", "__libc_"}) ||
      starts_with_any(source, {"/usr/include/", "/usr/lib/gcc/", "/rustc/", "library/"}) ||
      holds_any(source, {"/include/c++/", "/src/rustc-", "/rustlib/src/"}) ||
      starts_with_any(module_name(profile, frame.module),
                      {"libc.so", "libc-", "libm.so", "ld-", "ld64.so", "libpthread", "libstdc++",
                       "libc++", "libgcc_s", "libstd-"}) ||
      is_go_library(function, source))
    return Origin::kRuntime;
  const bool is_packaged = starts_with_any(module, {"/usr/lib", "/lib"}) ||
                           holds_any(source, {"/.cargo/registry/", "/pkg/mod/", "/rust/deps/"});
  // A distribution's program is on a par with its libraries, which may do all its work.
  return is_packaged || starts_with_any(module, {"/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"})
             ? Origin::kPackage
             : Origin::kOwn;
}

HotFunctions find_hot_functions(const Profile& profile, const EventProfile& event,
                                const Labels& labels, bool skips_sampled) {
  std::vector<Origin> origins;
  for (const Frame& frame : profile.frames) origins.push_back(origin_of(profile, frame));
  Tallies own;
  Tallies foreign;
  for (const Row& row : event.rows) {
    if (row.stack.empty()) continue;
    const size_t sampled = sampled_function(profile, row);
    const size_t end = skips_sampled && sampled > 0 ? sampled : row.stack.size();
    size_t nearest = 0;
    for (size_t i = 1; i < end; ++i) {
      if (origins[row.stack[i]] >= origins[row.stack[nearest]]) nearest = i;
    }
    const FrameId frame = row.stack[nearest];
    const uint32_t label = labels.of_frame[frame];
    std::optional<uint32_t> caller;
    for (size_t i = nearest; i-- > 0 && !caller;) {
      if (origins[row.stack[i]] == origins[frame] && labels.of_frame[row.stack[i]] != label)
        caller = labels.of_frame[row.stack[i]];
    }
    own.add(label, frame, caller, row, nearest >= sampled, profile.frames[frame]);
    if (nearest < sampled && !skips_sampled) {
      const FrameId leaf = row.stack[sampled];
      foreign.add(labels.of_frame[leaf], leaf, label, row, true, profile.frames[leaf]);
    }
  }
  return {std::move(own).heaviest_first(), std::move(foreign).heaviest_first()};
}

}  // namespace bpfsamp::profile
