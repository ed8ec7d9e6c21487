#pragma once

#include <atomic>
#include <cstdint>

#include "helper/channel.h"

namespace bpfsamp::helper {

// The life of a helper: answers requests until the channel is closed. Before it reads from a file
// it stores the file's ID in `reading`, so that the parent knows which one to blame.
[[noreturn]] void answer_requests(const Channel& parent, std::atomic<uint32_t>& reading);

}  // namespace bpfsamp::helper
