#pragma once

#include <string>

#include "guest/harness/fixture.h"

namespace bpfsamp::test {

// On each kernel, without a PMU.
class InGuest : public GuestFixture, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
};

}  // namespace bpfsamp::test
