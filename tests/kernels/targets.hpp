#pragma once

#include <catch2/generators/catch_generators_range.hpp>
#include <hwy/targets.h>

namespace waypost::kernels {

/// Repeats its test case with each instruction set that this CPU has and the kernels are built for.
class EachTarget {
 public:
  EachTarget() : target_(GENERATE(from_range(hwy::SupportedAndGeneratedTargets()))) {
    hwy::SetSupportedTargetsForTest(target_);
  }
  ~EachTarget() { hwy::SetSupportedTargetsForTest(0); }
  EachTarget(const EachTarget&) = delete;
  EachTarget& operator=(const EachTarget&) = delete;

  [[nodiscard]] const char* name() const { return hwy::TargetName(target_); }

 private:
  std::int64_t target_;
};

}  // namespace waypost::kernels
