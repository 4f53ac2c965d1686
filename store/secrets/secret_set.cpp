#include "store/secrets/secret_set.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

std::uint64_t filter_bits_of(std::uint64_t hash) {
  return (1ULL << ((hash >> 26U) & 63U)) | (1ULL << ((hash >> 32U) & 63U));
}

/// Returns the text as it stands in a URL. libcurl has this too, but the store must not link that.
std::string percent_encoded(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (is_letter_or_digit(character) ||
        std::string_view("-._~").find(character) != std::string_view::npos) {
      encoded += character;
    } else {
      encoded += {'%', digits[byte >> 4U], digits[byte & 15U]};
    }
  }
  return encoded;
}

/// Returns the forms in which a secret may stand in a file.
std::set<std::string> encodings_of(std::string_view secret) {
  std::set<std::string> encodings = wide_encodings_of(secret);
  encodings.insert({std::string(secret), percent_encoded(secret)});
  if (is_utf8(secret)) {
    for (const bool is_ascii : {false, true}) {
      const std::string quoted = Json(secret).dump(-1, ' ', is_ascii);
      encodings.insert(quoted.substr(1, quoted.size() - 2));
    }
  }
  return encodings;
}

}  // namespace

template <std::size_t GramBytes, std::size_t Stride>
std::uint64_t SecretSet::Index<GramBytes, Stride>::hash_of(std::string_view bytes) {
  std::uint64_t gram = 0;
  // A copy of a constant size is a single load.
  if (bytes.size() >= sizeof gram) {
    std::memcpy(&gram, bytes.data(), sizeof gram);
  } else {
    std::memcpy(&gram, bytes.data(), bytes.size());
  }
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return (gram & (~0ULL >> (64 - (8 * GramBytes)))) * golden_ratio;
}

/// The grams are taken from a pattern's end, since many tokens share a prefix.
template <std::size_t GramBytes, std::size_t Stride>
std::size_t SecretSet::Index<GramBytes, Stride>::offset_of(std::size_t entry) const {
  return patterns_[entry / Stride].size() - pattern_bytes_min + (entry % Stride);
}

template <std::size_t GramBytes, std::size_t Stride>
void SecretSet::Index<GramBytes, Stride>::link(std::size_t entry) {
  const std::string_view pattern = patterns_[entry / Stride];
  const std::uint64_t hash = hash_of(pattern.substr(offset_of(entry)));
  filter_[hash >> shift_] |= filter_bits_of(hash);
  next_[entry] = std::exchange(heads_[hash >> shift_], static_cast<std::uint32_t>(entry + 1));
}

template <std::size_t GramBytes, std::size_t Stride>
void SecretSet::Index<GramBytes, Stride>::add(std::string pattern) {
  std::size_t entry = next_.size();
  patterns_.push_back(std::move(pattern));
  next_.resize(patterns_.size() * Stride);
  if (next_.size() > heads_.size()) {
    const std::size_t buckets = std::max<std::size_t>(256, 2 * heads_.size());
    heads_.assign(buckets, 0);
    filter_.assign(buckets, 0);
    shift_ = static_cast<unsigned>(64 - std::countr_zero(buckets));
    entry = 0;
  }
  for (; entry < next_.size(); ++entry) link(entry);
}

template <std::size_t GramBytes, std::size_t Stride>
bool SecretSet::Index<GramBytes, Stride>::compare(std::string_view bytes, std::size_t at,
                                                  std::size_t bucket,
                                                  const OnMatch& on_match) const {
  for (std::size_t number = heads_[bucket]; number != 0; number = next_[number - 1]) {
    const std::string& pattern = patterns_[(number - 1) / Stride];
    const std::size_t offset = offset_of(number - 1);
    if (at >= offset && bytes.substr(at - offset).starts_with(pattern) &&
        !on_match(at - offset, pattern.size())) {
      return false;
    }
  }
  return true;
}

template <std::size_t GramBytes, std::size_t Stride>
bool SecretSet::Index<GramBytes, Stride>::find(std::string_view bytes,
                                               const OnMatch& on_match) const {
  if (patterns_.empty()) return true;
  // These copies let the compiler keep both in registers across the call of `compare`.
  const std::uint64_t* const filter = filter_.data();
  const unsigned shift = shift_;
  for (std::size_t at = 0; at + GramBytes <= bytes.size(); at += Stride) {
    const std::uint64_t hash = hash_of({bytes.data() + at, bytes.size() - at});
    const std::uint64_t bits = filter_bits_of(hash);
    if ((filter[hash >> shift] & bits) != bits) [[likely]]
      continue;
    if (!compare(bytes, at, hash >> shift, on_match)) return false;
  }
  return true;
}

void SecretSet::add(std::string_view secret) {
  if (!sorted_.emplace(secret).second) return;
  values_.emplace_back(secret);
  for (const std::string& pattern : encodings_of(secret)) {
    match_bytes_max_ = std::max(match_bytes_max_, pattern.size());
    if (pattern.size() >= decltype(long_patterns_)::pattern_bytes_min) {
      long_patterns_.add(pattern);
    } else {
      short_patterns_.add(pattern);
    }
  }
}

void SecretSet::find(std::string_view bytes, const OnMatch& on_match) const {
  if (long_patterns_.find(bytes, on_match)) std::ignore = short_patterns_.find(bytes, on_match);
}

bool SecretSet::has_prefix_at_end_of(std::string_view text, std::size_t bytes_min) const {
  for (std::size_t length = bytes_min; length <= std::min(text.size(), match_bytes_max_);
       ++length) {
    const std::string_view end = text.substr(text.size() - length);
    const auto next = sorted_.upper_bound(end);
    if (next != sorted_.end() && next->starts_with(end)) return true;
  }
  return false;
}

}  // namespace waypost::store
