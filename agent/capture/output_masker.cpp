#include "agent/capture/output_masker.hpp"

#include <algorithm>
#include <utility>

#include "store/base/limits.hpp"
#include "store/secrets/patterns.hpp"

namespace waypost::agent {
namespace {

constexpr std::size_t recent_bytes_max = 20 * store::kibibyte;

/// Whether further characters could complete or continue a secret at the end of `text`. The test
/// appends characters that look like a token, and checks whether the last real one gets masked.
bool may_end_in_secret(const std::string& text, const store::Redactor& redactor) {
  constexpr std::string_view characters = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8S9t0U1v2W3x4Y5z6@";
  return redactor.ends_in_part_of_a_secret(text) ||
         redactor.redact_text(text + std::string(characters)).at(text.size() - 1) == '*';
}

}  // namespace

std::string OutputMasker::write(std::string_view text, const store::Redactor& redactor) {
  recent_ += text;
  const std::size_t last_line = recent_.rfind('\n') + 1;
  const bool holds = last_line < recent_.size() && recent_.size() - last_line <= recent_bytes_max &&
                     may_end_in_secret(recent_, redactor);
  const std::size_t end = holds ? std::max(released_, last_line) : recent_.size();
  const std::string ready = redactor.redact_text(recent_).substr(released_, end - released_);
  const std::size_t needed_from = std::min(last_line, store::unended_private_key(recent_));
  const std::size_t dropped = std::min(
      end, std::max(needed_from, recent_.size() - std::min(recent_.size(), recent_bytes_max)));
  recent_.erase(0, dropped);
  released_ = end - dropped;
  return ready;
}

std::string OutputMasker::finish(const store::Redactor& redactor) {
  return redactor.redact_text(std::exchange(recent_, {})).substr(std::exchange(released_, 0));
}

}  // namespace waypost::agent
