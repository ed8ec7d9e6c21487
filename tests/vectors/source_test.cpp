#include <cstring>

#include <gmock/gmock.h>

#include "sources/vector_source.h"
#include "support/results.h"

namespace bpfsamp::sources {
namespace {

using test::must;

const VectorCpu kCpuWithEverything{.features = ~uint64_t{0}, .has_xsave = true};

events::Event event_of(perf_event_attr attr) {
  return {.name = "it", .counters = {{.attr = attr}}};
}
query::Plan plan_of(const std::string& by) { return must(query::compile({.by = {by}})); }

template <typename T>
T member_at(const SimdAttr& request, size_t offset) {
  T member;
  std::memcpy(&member, reinterpret_cast<const char*>(&request) + offset, sizeof member);
  return member;
}

TEST(Source, SimdRequestHasTheKernelsLayout) {
  const auto accepts_all = [](SimdAttr&, const events::Counter&) { return true; };
  const VectorSampling vectors = must(choose_vector_source(
      event_of({}), plan_of("zmm3.u8[0], k1, reg.r17, reg.ssp"), kCpuWithEverything, accepts_all));
  const SimdAttr request = vectors.request({.config = 0x3c});
  EXPECT_EQ(vectors.source_name(), "simd");
  EXPECT_EQ(request.attr.size, 176U);
  EXPECT_EQ(request.attr.config, 0x3cU);
  EXPECT_EQ(request.attr.sample_type, PERF_SAMPLE_REGS_INTR);
  EXPECT_EQ(request.attr.sample_regs_intr, 0x1ffff000100U);
  EXPECT_EQ(member_at<uint16_t>(request, 144), 1);
  EXPECT_EQ(member_at<uint16_t>(request, 146), 1);
  EXPECT_EQ(member_at<uint16_t>(request, 148), 8);
  EXPECT_EQ(member_at<uint64_t>(request, 152), 0xffU);
  EXPECT_EQ(member_at<uint64_t>(request, 160), 0xffffffffU);
  EXPECT_EQ(member_at<uint64_t>(request, 168), 0U);

  const SimdAttr ymm = must(choose_vector_source(event_of({}), plan_of("ymm3.u8[0]"),
                                                 kCpuWithEverything, accepts_all))
                           .request({});
  EXPECT_EQ(member_at<uint64_t>(ymm, 144), 0x400000001U);
  EXPECT_EQ(member_at<uint64_t>(ymm, 160), 0xffffU);
}

TEST(Source, FallsThroughToWhatOpens) {
  const auto source = [](int precise_ip, const std::string& by, bool has_pebs, bool has_simd) {
    perf_event_attr attr{};
    attr.precise_ip = precise_ip;
    const auto probe = [&](SimdAttr& request, const events::Counter&) {
      return request.attr.size == sizeof request ? has_simd : has_pebs;
    };
    return must(choose_vector_source(event_of(attr), plan_of(by), kCpuWithEverything, probe))
        .source_name();
  };
  EXPECT_EQ(source(2, "xmm15.u8[15]", true, true), "pebs");
  EXPECT_EQ(source(2, "xmm15.u8[15]", false, true), "simd");
  EXPECT_EQ(source(2, "xmm15.u8[15]", false, false), "switch-out");
  EXPECT_EQ(source(0, "xmm15.u8[15]", true, false), "switch-out");
  EXPECT_EQ(source(2, "xmm16.u8[0]", true, false), "switch-out");
  EXPECT_EQ(source(2, "ymm0.u8[16]", true, true), "simd");
}

TEST(Source, TheKernelRefusesSimdFieldsOnItsClock) {
  perf_event_attr clock{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  clock.exclude_kernel = 1;
  SimdAttr plain = VectorSampling().request(clock);
  if (!kernel_accepts(plain, {})) GTEST_SKIP() << "perf_event_open is not permitted";
  const VectorSampling vectors =
      must(choose_vector_source(event_of(clock), plan_of("ymm0.u8[0]"), kCpuWithEverything));
  EXPECT_EQ(vectors.source_name(), "switch-out");
  EXPECT_EQ(vectors.request(clock).attr.sample_type, 0U);
}

TEST(Source, RefusesWhatCannotBeCaptured) {
  const events::Event switches =
      event_of({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES});
  EXPECT_THAT(test::error_of(choose_vector_source(switches, plan_of("pid,k1"), kCpuWithEverything)),
              testing::HasSubstr("fires only in the kernel, and so does not supply 'k1'"));
  EXPECT_THAT(test::error_of(choose_vector_source(event_of({}), plan_of("xmm0.u8[0],ymm16.u8[0]"),
                                                  {.features = 7})),
              testing::HasSubstr("'ymm16.u8[0]', which needs AVX-512"));
}

// Every vector and mask register gets its own bytes, and the CPU saves them in both forms.
__attribute__((target("avx512bw,xsave,xsavec"))) void save_known_state(const uint64_t* words,
                                                                       void* standard,
                                                                       void* compacted) {
  asm volatile(
      ".irp "
      "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      "vmovdqu64 64*\\n(%0), %%zmm\\n\n.endr\n"
      ".irp n,0,1,2,3,4,5,6,7\nkmovq 2048+8*\\n(%0), %%k\\n\n.endr\n"
      "xsave (%1); xsavec (%2); vzeroall" ::"r"(words),
      "r"(standard), "r"(compacted), "a"(0xe7), "d"(0)
      : "memory");
}

TEST(Xsave, EveryWordIsFoundWhereTheCpuSavesIt) {
  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "this CPU lacks AVX-512";
  std::vector<uint64_t> words;
  for (uint64_t i = 0; i < 32 * 8 + 8; ++i) words.push_back(0x1000 + i);
  alignas(64) char areas[2][4096] = {};
  save_known_state(words.data(), areas[0], areas[1]);

  for (const char* area : areas) {
    xsave_header header;
    std::memcpy(&header, area + XSAVE_HEADER_OFFSET, sizeof header);
    __u64 banks[BANK_COUNT];
    find_banks(reinterpret_cast<uintptr_t>(area), header, VectorCpu::detect().components.data(),
               banks);
    for (int i = 0; i < static_cast<int>(words.size()); ++i) {
      using File = query::VectorWord::File;
      const vector_place place = place_of(i < 256 ? query::VectorWord{File::kVector, i / 8, i % 8}
                                                  : query::VectorWord{File::kMask, i - 256, 0});
      ASSERT_EQ(reinterpret_cast<const uint64_t*>(banks[place.bank])[place.word], words[i]);
    }
    EXPECT_EQ(banks[BANK_EXTENDED], 0U);
  }
}

// The sizes are Intel's. A task that uses AMX gets room for its tiles, which come before APX.
TEST(Xsave, CompactedOffsetsFollowTheTasksComponents) {
  xsave_component components[XSAVE_COMPONENTS];
  std::ranges::fill(components, xsave_component{0, 0, 1});
  components[XSAVE_AVX].size = 256;
  components[9].size = 8;
  components[XSAVE_CET_USER].size = 16;
  components[17] = {64, 0, 64};
  components[18] = {8192, 0, 64};
  components[XSAVE_APX].size = 128;
  const __u64 usual = 1ULL << 63 | 7 | 1 << 9 | 1 << XSAVE_CET_USER | 1 << 17 | 1 << XSAVE_APX;
  __u64 banks[BANK_COUNT];
  find_banks(0, {usual, usual}, components, banks);
  EXPECT_EQ(banks[BANK_SSP], 576U + 256 + 8 + 8);
  EXPECT_EQ(banks[BANK_EXTENDED], 896U + 64);
  find_banks(0, {usual & ~(1ULL << XSAVE_AVX), usual | 1 << 18}, components, banks);
  EXPECT_EQ(banks[BANK_YMM_HIGH], 0U);
  EXPECT_EQ(banks[BANK_EXTENDED], 896U + 64 + 8192);
}

}  // namespace
}  // namespace bpfsamp::sources
