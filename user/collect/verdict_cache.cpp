#include "collect/verdict_cache.h"

#include <algorithm>
#include <cstring>

#include "bpfsamp/code_address.h"
#include "kernel/maps.h"

namespace bpfsamp::collect {
namespace {

template <typename NameOf>
uint32_t run_tests(const std::vector<query::NameTest>& tests, NameOf name_of) {
  uint32_t verdict = 0;
  for (size_t i = 0; i < tests.size(); ++i) {
    if (tests[i].matches(name_of(tests[i].name))) verdict |= 1U << i;
  }
  return verdict;
}

}  // namespace

const std::string& cgroup_name(const containers::Names& names, query::Name which) {
  switch (which) {
    case query::Name::kContainer:
      return names.container;
    case query::Name::kImage:
      return names.image;
    case query::Name::kPod:
      return names.pod;
    case query::Name::kNamespace:
      return names.pod_namespace;
    case query::Name::kUnit:
      return names.unit;
    default:
      return names.cgroup;
  }
}

uint32_t VerdictCache::judge_comm(uint64_t low, uint64_t high) {
  const uint64_t words[] = {low, high, 0};
  const std::string_view comm = reinterpret_cast<const char*>(words);
  return remember(INPUT_COMM_VERDICT, low, high,
                  run_tests(job_.plan.comm_tests, [comm](query::Name) { return comm; }));
}

uint32_t VerdictCache::judge_cgroup(uint64_t id, const containers::Names& names) {
  const uint32_t verdict = run_tests(
      job_.plan.cgroup_tests, [&names](query::Name which) { return cgroup_name(names, which); });
  const bool in_scope = job_.options.scope.selectors.select(names);
  return remember(INPUT_CGROUP_VERDICT, id, 0, verdict | (in_scope ? VERDICT_IN_SCOPE : 0));
}

uint32_t VerdictCache::judge_code(uint64_t code, const binary::CodeFile* file) {
  if (file == nullptr && !code_is_kernel(code)) {
    return run_tests(job_.plan.code_tests, [](query::Name) { return "[unknown]"; });
  }
  const uint32_t verdict = run_tests(job_.plan.code_tests, [&](query::Name which) {
    const bool sym = which == query::Name::kSym;
    if (file != nullptr) return sym ? symbolizer_.function(*file, code_offset(code)) : file->path;
    const symbols::Location location = symbolizer_.locate_kernel(code);
    return sym ? location.frames.front().function : location.module;
  });
  return remember(INPUT_CODE_VERDICT, code, 0, verdict);
}

uint32_t VerdictCache::remember(input subject, uint64_t low, uint64_t high, uint32_t verdict) {
  const uint64_t hash = verdict_hash(job_.seed, subject, low, high);
  const std::span<__u64> set = kernel_.verdicts[verdict_set(hash)];
  auto way = std::find_if(set.begin(), set.end(), [hash](uint64_t entry) {
    return entry == 0 || entry >> 32 == verdict_tag(hash);
  });
  if (way == set.end()) way = set.begin() + ++evictions_ % VERDICT_WAYS;
  kernel::shared_store(*way, uint64_t{verdict_tag(hash)} << 32 | verdict);
  return verdict;
}

}  // namespace bpfsamp::collect
