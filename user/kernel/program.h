#pragma once

#include <memory>
#include <span>
#include <vector>

#include "bpfsamp/records.h"
#include "kernel/maps.h"
#include "plan/scope.h"

struct sampler_bpf;

namespace bpfsamp::kernel {

// The BPF program of one event, specialized for the job, with its scratches and tables.
class Program {
 public:
  [[nodiscard]] static Result<Program> load(const plan::Job& job, size_t event,
                                            const plan::ScopePlan& scope, const SharedMaps& shared);

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] size_t key_area() const { return key_area_; }
  [[nodiscard]] std::span<const scratch> scratches() const { return scratches_.as<scratch>(); }
  // All scratches' slots, scratch after scratch. Without a histogram there are no hists.
  [[nodiscard]] std::span<const slot> slots() const { return buckets_.as<slot>(); }
  [[nodiscard]] std::span<const hist_sums> hists() const { return hists_.as<hist_sums>(); }
  // The next sample of the slot's key will announce it anew. The counts stay.
  void vacate(size_t slot) const;
  [[nodiscard]] size_t bytes() const;

 private:
  struct Destroy {
    void operator()(sampler_bpf* object) const;
  };

  [[nodiscard]] Status create_tables(const plan::Job& job, const sources::Sampling& sampling,
                                     const plan::ScopePlan& scope, const settings& chosen);

  std::unique_ptr<sampler_bpf, Destroy> object_;
  MappedArray scratches_;
  MappedArray buckets_;
  MappedArray hists_;
  std::vector<Fd> hooks_;
  size_t key_area_ = 0;
  int fd_ = -1;
};

}  // namespace bpfsamp::kernel
