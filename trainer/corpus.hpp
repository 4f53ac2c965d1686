#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace waypost::trainer {

/// Marks a place past the end of the text, which no loss counts.
inline constexpr std::int64_t no_target = -1;

/// Windows of `context` characters, one after the other. A target is the character that follows.
struct Batch {
  std::vector<std::int64_t> inputs;
  std::vector<std::int64_t> targets;
};

/// A text of 1 GiB at most, as numbered characters. Its last tenth is held out.
class Corpus {
 public:
  /// Throws `invalid` for a file that is not text, or too short for the context.
  Corpus(const std::filesystem::path& file, std::int64_t context);

  /// Every character once, in the order of their numbers.
  [[nodiscard]] const std::string& alphabet() const { return alphabet_; }
  [[nodiscard]] std::int64_t alphabet_size() const { return alphabet_size_; }
  [[nodiscard]] const std::string& hash() const { return hash_; }

  /// Depends on its arguments alone, so a resumed run sees what an unbroken one would.
  [[nodiscard]] Batch training_batch(std::int64_t seed, std::int64_t step, std::int64_t rows) const;

  /// The held-out text in windows that predict each character but its first once. If there are
  /// more than `windows_max`, that many are taken at even distances.
  [[nodiscard]] Batch held_out(std::size_t windows_max) const;

 private:
  void add_window(Batch& batch, std::size_t start) const;

  std::size_t context_;
  std::vector<std::uint16_t> tokens_;
  std::size_t training_size_ = 0;
  std::string alphabet_;
  std::int64_t alphabet_size_ = 0;
  std::string hash_;
};

}  // namespace waypost::trainer
