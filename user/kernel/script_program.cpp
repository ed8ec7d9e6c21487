#include "kernel/script_program.h"

#include <bpf/bpf.h>

#include "kernel/loading.h"
#include "kernel/maps.h"
#include "kernel/splice.h"

namespace bpfsamp::kernel {

Status ScriptProgram::load() const {
  const SamplingObject whole = TRY(SamplingObject::open(sources::Object::kSampler, settings_));
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, *whole.skeleton().obj) {
    if (!bpf_map__is_internal(map))
      TRY(share_map(*map, bpf_map__fd(&native_.map(bpf_map__name(map)))));
  }
  bpf_program* program = &whole.program(name_);
  TRY(add_query(*program, plan_));
  TRY(load_programs(whole.skeleton(), {&program, 1}));
  const uint32_t only_key = 0;
  const int fd = bpf_program__fd(program);
  if (bpf_map_update_elem(bpf_map__fd(&native_.map("with_scripts")), &only_key, &fd, 0) != 0)
    return bpf_failure("cannot add script frames to the BPF program", errno);
  return {};
}

}  // namespace bpfsamp::kernel
