#include "collect/verdict_cache.h"

#include <algorithm>

#include "bpfsamp/code_address.h"
#include "kernel/maps.h"
#include "symbols/symbolize.h"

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

uint64_t word_of(uint64_t hash, uint32_t verdict) {
  return hashed_tag(hash) << HASHED_VALUE_BITS | verdict;
}

}  // namespace

uint32_t VerdictCache::judge_comm(uint64_t low, uint64_t high) {
  const uint64_t words[] = {low, high, 0};
  const std::string_view comm = reinterpret_cast<const char*>(words);
  return remember_name(INPUT_COMM_VERDICT, low, high,
                       run_tests(job_.plan.comm_tests, [comm](query::Name) { return comm; }));
}

void VerdictCache::judge_texts(query_frame& frame) {
  __u64* inputs = frame.inputs;
  if (!job_.plan.comm_tests.empty())
    inputs[INPUT_COMM_VERDICT] = judge_comm(inputs[INPUT_COMM_LOW], inputs[INPUT_COMM_HIGH]);
  const std::vector<query::NameTest>& tests = job_.plan.text_tests;
  if (tests.empty()) return;
  uint32_t verdict = 0;
  for (size_t i = 0; i < tests.size(); ++i) {
    if (tests[i].matches(query::text_of(frame.texts[tests[i].text]))) verdict |= 1U << i;
  }
  inputs[INPUT_TEXT_VERDICT] =
      remember_name(INPUT_TEXT_VERDICT, inputs[INPUT_TEXT_HASH], 0, verdict);
}

uint32_t VerdictCache::judge_cgroup(uint64_t id, containers::Directory& cgroups) {
  const containers::Names& names = cgroups.names(id);
  const uint32_t verdict =
      run_tests(job_.plan.cgroup_tests,
                [&names](query::Name which) { return symbols::cgroup_name(names, which); }) |
      (job_.options.scope.selectors.select(names) ? VERDICT_IN_SCOPE : 0);

  const uint64_t hash = verdict_hash(job_.seed, INPUT_CGROUP_VERDICT, id, 0);
  cache_set& set = kernel_.cgroup_verdicts[hashed_set(hash) % VERDICT_SETS];
  __u64* way = &kernel::choose_way(set, hashed_tag(hash), HASHED_VALUE_BITS);
  const bool evicts = *way != 0 && *way >> HASHED_VALUE_BITS != hashed_tag(hash);
  for (__u64& other : set.ways) {
    if (evicts && !cgroups.is_present(judged_cgroups_[&other])) way = &other;
  }
  judged_cgroups_[way] = id;
  kernel::shared_store(*way, word_of(hash, verdict));
  if (evicts) kernel::shared_store(kernel_.evicted_cgroups, kernel_.evicted_cgroups + 1);
  return verdict;
}

// Every way in which a report may show the functions at that place.
std::vector<std::string> VerdictCache::function_names(const binary::CodeFilePtr& file,
                                                      uint64_t offset) const {
  helper::HelperNames source(
      host_.tables(), job_.wants_source_lines() ? symbols::Detail::kFull : symbols::Detail::kCheap);
  const symbols::Names found =
      symbols::own_or_inherited_names(source, file, symbols::Question::kFrames, {&offset, 1});
  std::vector<std::string> names;
  for (const symbols::Names::Frame& frame : found.of(0)) {
    if (!names.empty())
      names.push_back(found.strings[frame.name] + std::string(profile::kInlinedSuffix));
    names.push_back(found.strings[frame.name]);
  }
  return names;
}

VerdictCache::CodeVerdict VerdictCache::judge_code(uint64_t code, uint64_t script) {
  const std::vector<query::NameTest>& tests = job_.plan.code_tests;
  const binary::CodeFilePtr file = code_is_in_file(code) ? host_.file(code_file(code)) : nullptr;
  std::string module(symbols::kUnknown);
  std::vector<std::string> functions{module};
  if (file) {
    module = file->path;
    if (std::ranges::count(tests, query::Name::kSym, &query::NameTest::name) > 0)
      functions = function_names(file, code_offset(code));
  } else if (code_is_kernel(code)) {
    const symbols::KernelLocation location = host_.kernel_names().locate(code);
    module = location.module;
    functions = {location.function, location.function + std::string(profile::kKernelSuffix)};
  }
  if (script != 0) {
    if (functions.front() == binary::kGeneratedCode) functions.clear();
    std::ranges::move(function_names(host_.file(code_file(script)), code_offset(script)),
                      std::back_inserter(functions));
  }
  std::string masks;
  if (std::ranges::count(tests, query::Name::kMasks, &query::NameTest::name) > 0) {
    const bool is_native = file && file->kind == binary::CodeFile::Kind::kElf;
    const unsigned used =
        is_native ? host_.tables().masks_used(file, code_offset(code)) : UINT8_MAX;
    for (int number = 0; (used >> number) != 0; ++number)
      masks += (used >> number & 1) != 0 ? std::to_string(number) : "";
  }
  uint32_t bits = 0;
  for (const std::string& function : functions) {
    bits |= run_tests(tests, [&](query::Name which) -> const std::string& {
      return which == query::Name::kSym ? function : which == query::Name::kDso ? module : masks;
    });
  }
  // Generated code may get its name later, and a file that is set aside may come back.
  if (functions.front() == binary::kGeneratedCode || (file && host_.tables().is_resting(file->id)))
    return {bits, true};
  // The kernel never has a code address for generated code. A runtime's own depends on the script.
  if (code_is_kernel(code) ||
      (file && file->kind == binary::CodeFile::Kind::kElf &&
       (file->summary.runtime == RUNTIME_NONE || !job_.has_script_frames())))
    remember_name(INPUT_CODE_VERDICT, code, 0, bits);
  return {bits};
}

uint32_t VerdictCache::remember_name(input subject, uint64_t low, uint64_t high, uint32_t verdict) {
  const uint64_t hash = verdict_hash(job_.seed, subject, low, high);
  kernel::shared_store(kernel::choose_way(kernel_.name_verdicts[hashed_set(hash) % VERDICT_SETS],
                                          hashed_tag(hash), HASHED_VALUE_BITS),
                       word_of(hash, verdict));
  return verdict;
}

}  // namespace bpfsamp::collect
