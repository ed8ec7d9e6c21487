#include <cstdint>
#include <string>

#include "query/plan.h"

namespace bpfsamp::query {
namespace {

void compile_and_run(const Request& request, const std::string& bytes) {
  const Result<Plan> plan = compile(request, static_cast<Arch>(bytes.size() % 3));
  if (!plan) return;
  query_frame frame{};
  for (size_t i = 0; i < sizeof frame.inputs && !bytes.empty(); ++i) {
    reinterpret_cast<char*>(frame.inputs)[i] = bytes[i % bytes.size()];
  }
  if (!plan->evaluate(frame)) return;
  for (size_t i = 0; i < plan->columns.size(); ++i) {
    if (plan->columns[i].kind != Column::Kind::kValue || plan->is_missing(i, frame.key)) continue;
    (void)plan->format(i, frame.key);
  }
}

}  // namespace
}  // namespace bpfsamp::query

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  bpfsamp::query::compile_and_run({.filter = text}, text);
  bpfsamp::query::compile_and_run({.by = {text}}, text);
  bpfsamp::query::compile_and_run({.hist = text}, text);
  return 0;
}
