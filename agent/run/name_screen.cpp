#include "agent/run/name_screen.hpp"

#include "store/base/hash.hpp"

namespace waypost::agent {

void NameScreen::refresh() {
  // Another thread may overwrite these with older values, but it then makes another pass.
  for (std::size_t count = 0; (count = redactor_->known_count()) != secret_count_;) {
    secret_count_ = count;
    for (std::size_t shortest = 0; (shortest = redactor_->shortest_known()) != shortest_secret_;)
      shortest_secret_ = shortest;
  }
}

bool NameScreen::search(std::span<const Metric> metrics, std::string_view context) {
  const std::size_t count = secret_count_;
  const auto holds_secret = [&](std::string_view name) {
    if (name.size() < store::secret_bytes_min) return false;
    const std::uint64_t entry = store::checksum(name) + count;
    std::atomic<std::uint64_t>& slot = clean_[entry % clean_.size()];
    if (slot.load(std::memory_order_relaxed) == entry) return false;
    if (redactor_->redact_name(std::string(name)) != name) return true;
    slot.store(entry, std::memory_order_relaxed);
    return false;
  };
  return holds_secret(context) || std::ranges::any_of(metrics, holds_secret, &Metric::name);
}

}  // namespace waypost::agent
