#pragma once

namespace bpfsamp {

[[nodiscard]] const char* version();

}  // namespace bpfsamp
