// Each test runs in the interpreter and in the kernel.
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "frames.h"
#include "kernel_runner.h"
#include "random_expression.h"

namespace bpfsamp::query {
namespace {

class Evaluation : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam() && !KernelRunner::is_permitted()) GTEST_SKIP() << "needs CAP_BPF";
  }
  void prepare(const Request& request) {
    plan_ = test::must(compile(request, Arch::kX86));
    if (GetParam()) kernel_.emplace(plan_);
  }
  bool passes(query_frame& frame) const {
    return kernel_ ? kernel_->evaluate(frame) : plan_.evaluate(frame);
  }
  query_frame evaluated(std::initializer_list<uint64_t> vector_words) const {
    query_frame frame = frame_with({{INPUT_VECTORS, 0}});
    std::ranges::copy(vector_words, frame.vectors);
    EXPECT_TRUE(passes(frame));
    return frame;
  }

  template <typename Number, typename Bits>
  void check_floats(const std::string& type);
  void check_buckets(const std::map<long double, uint64_t>& words_by_value) const;

  Plan plan_;
  std::optional<KernelRunner> kernel_;
};

INSTANTIATE_TEST_SUITE_P(In, Evaluation, testing::Bool(),
                         [](const auto& info) { return info.param ? "Kernel" : "Userspace"; });

TEST_P(Evaluation, RandomExpressionsAgreeWithPlainCode) {
  Generator generator(GetParam() ? 1 : 2);
  int passed = 0;
  for (int round = 0; round < 600; ++round) {
    const RandomExpression filter = generator.expression(round % 5);
    const std::array keys = {generator.expression(round % 7), generator.expression(2), filter};
    SCOPED_TRACE(fmt::format("--filter '{}' --by '{}'", filter.text, keys[0].text));
    // The parentheses keep equal keys from being dropped as repeats.
    prepare({filter.text, {keys[0].text, "( " + keys[1].text + ")", "(" + keys[2].text + " )"}});
    for (int i = 0; i < 12; ++i) {
      const RandomSample sample = generator.sample();
      query_frame frame = sample.frame_for(plan_);
      const bool expected = filter.value(sample).value_or(0) != 0;
      ASSERT_EQ(passes(frame), expected);
      passed += expected;
      for (size_t column = 0; expected && column < keys.size(); ++column) {
        const MaybeNumber value = keys[column].value(sample);
        ASSERT_EQ(plan_.is_missing(column, frame.key), !value) << keys[column].text;
        ASSERT_EQ(frame.key[plan_.columns[column].word], value.value_or(0)) << keys[column].text;
      }
    }
  }
  EXPECT_GT(passed, 2000);
}

TEST_P(Evaluation, ValuesSurviveInTemporaries) {
  std::string sum = "0";
  std::string product = "1";
  uint64_t expected_sum = 0;
  uint64_t expected_product = 1;
  for (int i = 1; i <= 90; ++i) {
    sum += fmt::format(" + (reg.r16 ^ {})", 2 * i);
    product += fmt::format(" * (reg.r16 ^ {})", 2 * i);
    expected_sum += 1001 ^ (2 * i);
    expected_product *= 1001 ^ (2 * i);
  }
  prepare({.by = {sum, product}});
  const query_frame frame = evaluated({1001});
  EXPECT_EQ(frame.key[1], expected_sum);
  EXPECT_EQ(frame.key[2], expected_product);
}

TEST_P(Evaluation, TheLargestQueryRuns) {
  std::string filter = "reg.r16 == 0";
  for (int i = 1; i < 1300; ++i) filter += fmt::format("||reg.r16==0x{:x}", 3 * i);
  prepare({.filter = filter});
  EXPECT_GT(plan_.vector_filter.instructions.size(), 11000U);
  query_frame frame = evaluated({3 * 1299});
  frame.vectors[0] += 1;
  EXPECT_FALSE(passes(frame));
}

template <typename Number, typename Bits>
void Evaluation::check_floats(const std::string& type) {
  using Limits = std::numeric_limits<Number>;
  std::vector<Number> numbers = {0,
                                 1,
                                 Number(0.1),
                                 3,
                                 Limits::min(),
                                 Limits::denorm_min(),
                                 Limits::min() - Limits::denorm_min(),
                                 Limits::max(),
                                 Limits::infinity(),
                                 Limits::quiet_NaN(),
                                 Limits::signaling_NaN()};
  for (const Number number : std::vector(numbers)) numbers.push_back(-number);
  prepare({.by = {fmt::format("{0}<{1}, {0}<={1}, {0}>{1}, {0}>={1}, {0}=={1}, {0}!={1}, nan({0}), "
                              "inf({0}), denormal({0}), {0}==0.1, {0}>-3, -1e-1>={0}, -{0}<{1}",
                              "xmm0." + type + "[0]", "xmm1." + type + "[0]")}});
  for (const Number a : numbers) {
    for (const Number b : numbers) {
      const uint64_t other_lane = sizeof a == 4 ? 0xdeadbeefULL << 32 : 0;
      const query_frame frame =
          evaluated({std::bit_cast<Bits>(a) | other_lane, std::bit_cast<Bits>(b)});
      const std::vector<__u64> expected = {(a < b),
                                           a <= b,
                                           (a > b),
                                           a >= b,
                                           a == b,
                                           a != b,
                                           std::isnan(a),
                                           std::isinf(a),
                                           std::fpclassify(a) == FP_SUBNORMAL,
                                           a == Number(0.1),
                                           (a > -3),
                                           Number(-0.1) >= a,
                                           -a < b};
      ASSERT_EQ(std::vector(frame.key + 1, frame.key + plan_.key_words), expected) << a << ' ' << b;
    }
  }

  prepare({.hist = "xmm0." + type + "[0]"});
  Generator generator(3);
  for (int i = 0; i < 3000; ++i) numbers.push_back(std::bit_cast<Number>(Bits(generator.number())));
  std::map<long double, uint64_t> words;
  for (const Number number : numbers) {
    if (std::isnan(number)) {
      EXPECT_FALSE(plan_.bucket(evaluated({std::bit_cast<Bits>(number)}).key));
    } else {
      words[number] = std::bit_cast<Bits>(number);
    }
  }
  check_buckets(words);
}

void Evaluation::check_buckets(const std::map<long double, uint64_t>& words_by_value) const {
  std::optional<int32_t> last_bucket;
  std::optional<uint64_t> last_biased;
  long double first_of_bucket = 0;
  for (const auto& [value, word] : words_by_value) {
    const query_frame frame = evaluated({word});
    ASSERT_EQ(plan_.hist_number(frame.hist_value), value);
    ASSERT_GT(frame.hist_value, last_biased);
    const std::optional<int32_t> bucket = plan_.bucket(frame.key);
    ASSERT_TRUE(bucket);
    ASSERT_GE(bucket, last_bucket) << value;
    if (bucket == last_bucket) {
      ASSERT_LE(value - first_of_bucket, std::min(std::abs(value), std::abs(first_of_bucket)) / 8);
      ASSERT_EQ(std::ilogb(value), std::ilogb(first_of_bucket));
    } else {
      first_of_bucket = value;
    }
    last_bucket = bucket;
    last_biased = frame.hist_value;
  }
}

TEST_P(Evaluation, SinglePrecisionAgreesWithTheCpu) { check_floats<float, uint32_t>("f32"); }
TEST_P(Evaluation, DoublePrecisionAgreesWithTheCpu) { check_floats<double, uint64_t>("f64"); }

TEST_P(Evaluation, IntegerBucketsAreNarrowAndOrdered) {
  Generator generator(4);
  std::map<long double, uint64_t> as_unsigned;
  std::map<long double, uint64_t> as_signed;
  for (int i = 0; i < 3000; ++i) {
    const uint64_t word = generator.number();
    as_unsigned[word] = as_signed[static_cast<int64_t>(word)] = word;
  }
  prepare({.hist = "signed(reg.r16)"});
  check_buckets(as_signed);
  prepare({.hist = "reg.r16"});
  check_buckets(as_unsigned);
  EXPECT_EQ(plan_.bucket(evaluated({15}).key), 15);
  EXPECT_EQ(*plan_.bucket(evaluated({2048}).key) - *plan_.bucket(evaluated({1024}).key), 8);
  query_frame lacking = frame_with();
  ASSERT_TRUE(passes(lacking));
  EXPECT_FALSE(plan_.bucket(lacking.key));
}

}  // namespace
}  // namespace bpfsamp::query
