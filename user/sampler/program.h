#pragma once

#include <memory>
#include <span>
#include <vector>

#include "bpfsamp/records.h"
#include "sampler/maps.h"
#include "sampler/reach.h"

struct sampler_bpf;

namespace bpfsamp::sampler {

// The BPF program of one event, specialized for the job, with its lanes and tables.
class Program {
 public:
  [[nodiscard]] static Result<Program> load(const Job& job, size_t event, const Reach& reach,
                                            const SharedMaps& shared);

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] size_t key_area() const { return key_area_; }
  [[nodiscard]] std::span<const lane> lanes() const { return lanes_.as<lane>(); }
  // All lanes' slots, lane after lane. Without a histogram there are no spreads.
  [[nodiscard]] std::span<const slot> slots() const { return buckets_.as<slot>(); }
  [[nodiscard]] std::span<const spread> spreads() const { return spreads_.as<spread>(); }
  // The next sample of the slot's key will announce it anew. The counts stay.
  void vacate(size_t slot) const;
  [[nodiscard]] size_t bytes() const;

 private:
  struct Destroy {
    void operator()(sampler_bpf* object) const;
  };

  [[nodiscard]] Status create_tables(const Job& job, const Sampling& sampling, const Reach& reach,
                                     const settings& chosen);

  std::unique_ptr<sampler_bpf, Destroy> object_;
  MappedArray lanes_;
  MappedArray buckets_;
  MappedArray spreads_;
  std::vector<Fd> hooks_;
  size_t key_area_ = 0;
  int fd_ = -1;
};

}  // namespace bpfsamp::sampler
