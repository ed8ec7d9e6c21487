// Durations, system calls, the event's own fields, texts and weights.
#include <sys/syscall.h>

#include <gmock/gmock.h>

#include "frames.h"
#include "query/code.h"
#include "query/system_calls.h"

namespace bpfsamp::query {
namespace {

std::string cause_of(const Request& request) {
  const Result<Plan> plan = compile(request);
  return plan ? "compiled" : plan.error().cause + "; " + plan.error().fix;
}

TEST(Durations, AreWrittenAndShownWithUnits) {
  for (const char* text : {"0ns", "999ns", "1us", "1.5ms", "1.000000001s", "90s"})
    EXPECT_EQ(value_of(text), text);
  const query_frame frame = frame_with({{INPUT_DURATION, 2'500'000}});
  EXPECT_EQ(value_of("duration", frame), "2.5ms");
  EXPECT_EQ(value_of("duration / 1ms", frame), "2");
  EXPECT_EQ(value_of("duration / 1ms * 1MS", frame), "2ms");
  EXPECT_EQ(value_of("duration > .5ms", frame), "1");
  for (const char* text : {"1.5ns", "1.2.3s", "99999999999s", "5secs"})
    EXPECT_THAT(cause_of({.by = {text}}), testing::HasSubstr("1.5ms or 2s")) << text;
}

TEST(SystemCalls, EveryNameMatchesOnlyItsOwnNumbers) {
  const std::span<const std::string_view> names = system_call_names();
  for (const std::string name : {"read", "fdatasync", "futex_wait", "syscall_1000"}) {
    const Plan plan = test::must(compile({.filter = "syscall == '" + name + "'"}));
    for (size_t number = 0; number < names.size(); ++number) {
      query_frame frame = frame_with({{INPUT_SYSCALL, number}});
      ASSERT_EQ(plan.evaluate(frame), names[number] == name) << number;
    }
  }
  EXPECT_EQ(value_of("syscall", frame_with({{INPUT_SYSCALL, SYS_fdatasync}})), "fdatasync");
  EXPECT_THAT(cause_of({.filter = "syscall == 'fdatasink'"}), testing::HasSubstr("\"fdatasync\"?"));
}

TEST(SystemCalls, OnlyAFailureHasAnErrno) {
  const auto error_of = [](int64_t result) {
    return value_of("errno", frame_with({{INPUT_RETVAL, result}}));
  };
  EXPECT_EQ(error_of(-ENOENT), "ENOENT");
  EXPECT_EQ(error_of(-512), "ERESTARTSYS");
  EXPECT_EQ(error_of(-4095), "errno_4095");
  for (const int64_t result : {0, 2, -4096}) EXPECT_EQ(error_of(result), kNoValue);
}

TEST(Weights, AreZeroWhereNegativeOrMissing) {
  const Plan plan = test::must(compile({.weight = "retval"}));
  const auto weight_of = [&plan](query_frame frame) {
    interpret(plan.weight, frame);
    return frame.weight;
  };
  EXPECT_EQ(weight_of(frame_with({{INPUT_RETVAL, 4096}})), 4096U);
  EXPECT_EQ(weight_of(frame_with({{INPUT_RETVAL, -11}})), 0U);
  EXPECT_EQ(weight_of(frame_with()), 0U);
  EXPECT_EQ(weight_of(frame_with({{INPUT_RETVAL, 1}, {INPUT_OPEN_WAIT, 0}})), 0U)
      << "until its end";
  EXPECT_THAT(cause_of({.weight = "comm == 'a'"}), testing::HasSubstr("cannot depend on a name"));
}

TEST(Texts, AreSharedLimitedAndNoNumbers) {
  const Plan plan =
      test::must(compile({.filter = "str(arg0) ~ 'a*'", .by = {"str(arg0),path(arg0)"}}));
  EXPECT_EQ(plan.texts.size(), 2U);
  EXPECT_EQ(cause_of({.by = {"str(1),str(2),str(3),str(4)"}}), "compiled");
  EXPECT_THAT(cause_of({.by = {"str(1),str(2),str(3),str(4),str(5)"}}),
              testing::HasSubstr("limit of 4"));
  EXPECT_THAT(cause_of({.by = {"str(arg0) + 1"}}), testing::HasSubstr("is a name, not a number"));
  EXPECT_THAT(cause_of({.by = {"str(comm == 'a')"}}),
              testing::HasSubstr("cannot depend on a name"));
}

}  // namespace
}  // namespace bpfsamp::query
