// Tells a logging call whether the name of a metric holds a known secret, without taking a lock.
// Most names are shorter than any secret. A longer one is searched once, and is then remembered by
// its hash.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include <waypost/types.hpp>

#include "store/secrets/redactor.hpp"

namespace waypost::agent {

/// Any thread may call it, also in a forked child. The redactor must outlive it.
class NameScreen {
 public:
  explicit NameScreen(const store::Redactor& redactor) : redactor_(&redactor) { refresh(); }

  /// Takes in the secrets that the redactor has learned since the last call.
  void refresh();

  [[nodiscard]] bool finds_secret(std::span<const Metric> metrics, std::string_view context) {
    const std::size_t shortest = shortest_secret_.load(std::memory_order_relaxed);
    if (shortest == SIZE_MAX) return false;
    std::size_t longest = context.size();
    for (const Metric& metric : metrics) longest = std::max(longest, metric.name.size());
    return longest >= shortest && search(metrics, context);
  }

 private:
  bool search(std::span<const Metric> metrics, std::string_view context);

  const store::Redactor* redactor_;
  std::atomic<std::size_t> shortest_secret_ = SIZE_MAX;
  std::atomic<std::size_t> secret_count_ = 0;
  /// The hash of each clean name plus `secret_count_`, so that a new secret voids all entries.
  std::array<std::atomic<std::uint64_t>, 4096> clean_{};
};

}  // namespace waypost::agent
