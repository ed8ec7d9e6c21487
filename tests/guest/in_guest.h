#pragma once

#include <string>

#include "guest/harness/fixture.h"

namespace bpfsamp::test {

// On each kernel, without a PMU.
class InGuest : public GuestFixture, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
};

[[nodiscard]] std::string name_of_kernel(const testing::TestParamInfo<std::string>& info);

}  // namespace bpfsamp::test
