// Lets a Catch2 test force each of Highway's instruction sets in turn.
#pragma once

#include <algorithm>

#include <hwy/targets.h>

#include "tests/rigs/each.hpp"

namespace waypost::kernels {

/// Repeats its test case with each instruction set that this CPU has and the kernels are built for.
class EachTarget {
 public:
  EachTarget() {
    const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
    std::vector<std::string> names(targets.size());
    std::ranges::transform(targets, names.begin(), hwy::TargetName);
    name_ = test::each_for_flag("WAYPOST_TEST_ISA", names);
    hwy::SetSupportedTargetsForTest(
        *(targets.begin() + (std::ranges::find(names, name_) - names.begin())));
  }
  ~EachTarget() { hwy::SetSupportedTargetsForTest(0); }
  EachTarget(const EachTarget&) = delete;
  EachTarget& operator=(const EachTarget&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
};

}  // namespace waypost::kernels
