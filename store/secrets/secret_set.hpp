// Finds known secret values in bytes, for the redactor. This is a hand-written multi-pattern
// search, because it reads whole checkpoints, and a regular expression would be slower and would
// have to be compiled again for each value that is learned.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// A shorter value would be found in ordinary words and numbers.
inline constexpr std::size_t secret_bytes_min = 8;

/// The values that are known to be secrets, indexed so that one pass over some bytes finds all of
/// them. The time for a search depends on the number of bytes, and hardly on the number of secrets.
///
/// A secret is found as it is, as JSON or a URL escapes it, and in UTF-16 and UTF-32 of either byte
/// order. The class is not thread-safe.
class SecretSet {
 public:
  /// Is called with the offset and length of an occurrence, and returns whether the search goes on.
  using OnMatch = std::function<bool(std::size_t, std::size_t)>;

  /// `secret` must have at least `secret_bytes_min` bytes. Adding one twice changes nothing.
  void add(std::string_view secret);

  /// Returns the secrets in the order in which they were added.
  [[nodiscard]] const std::vector<std::string>& values() const { return values_; }
  /// Returns the length of the longest occurrence that `find` can report.
  [[nodiscard]] std::size_t match_bytes_max() const { return match_bytes_max_; }

  /// Reports every occurrence, in no particular order.
  void find(std::string_view bytes, const OnMatch& on_match) const;
  /// Whether `text` ends in at least `bytes_min` bytes that are the start of a longer secret.
  [[nodiscard]] bool has_prefix_at_end_of(std::string_view text, std::size_t bytes_min) const;

 private:
  /// A q-gram index with a Bloom filter before it. The search reads one gram of `GramBytes` at
  /// every `Stride` bytes. Each pattern is indexed under `Stride` overlapping grams, so exactly one
  /// of them is read wherever the pattern lies.
  template <std::size_t GramBytes, std::size_t Stride>
  class Index {
   public:
    static constexpr std::size_t pattern_bytes_min = GramBytes + Stride - 1;

    void add(std::string pattern);
    /// Returns false if `on_match` stopped it.
    [[nodiscard]] bool find(std::string_view bytes, const OnMatch& on_match) const;

   private:
    /// Returns the hash of the gram that `bytes` begin with.
    static std::uint64_t hash_of(std::string_view bytes);
    /// Returns where an entry's gram lies in its pattern.
    [[nodiscard]] std::size_t offset_of(std::size_t entry) const;
    /// Puts an entry into its bucket, and sets its bits in the filter.
    void link(std::size_t entry);
    /// Reports each pattern of the bucket that occurs with its gram at `at`. Returns as `find`
    /// does.
    [[nodiscard]] bool compare(std::string_view bytes, std::size_t at, std::size_t bucket,
                               const OnMatch& on_match) const;

    std::vector<std::string> patterns_;
    /// Entry `n` is gram `n % Stride` of pattern `n / Stride`. A bucket is a list of entries, each
    /// stored as its number plus one, so that 0 ends the list.
    std::vector<std::uint32_t> heads_;
    std::vector<std::uint32_t> next_;
    /// One word for each bucket, in which each of its entries has set two bits.
    std::vector<std::uint64_t> filter_;
    /// The bucket of a hash is its high bits.
    unsigned shift_ = 0;
  };

  std::vector<std::string> values_;
  std::set<std::string, std::less<>> sorted_;
  std::size_t match_bytes_max_ = 0;
  /// Long patterns allow a long stride, so the slower search is made only if there are short ones.
  Index<5, 4> short_patterns_;
  Index<8, 8> long_patterns_;
};

}  // namespace waypost::store
