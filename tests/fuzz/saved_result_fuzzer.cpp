#include <cstdint>
#include <cstdlib>

#include "formats/folded.h"
#include "formats/json.h"
#include "formats/pprof.h"
#include "formats/saved_result.h"
#include "render/html.h"
#include "render/table.h"

// Whatever opens must render in every format, and both saved forms of it must open again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp::formats;
  using namespace bpfsamp::render;
  const auto profile = parse_saved_result({reinterpret_cast<const char*>(data), size});
  if (!profile) return 0;
  (void)to_table(*profile, {.width = 2 + size % 100, .rows = 10});
  (void)to_folded(*profile);
  (void)to_html(*profile);
  if (!parse_saved_result(to_json(*profile)) || !parse_saved_result(to_pprof(*profile)))
    std::abort();
  return 0;
}
