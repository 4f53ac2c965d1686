#include "trainer/corpus.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <random>

#include <waypost/error.hpp>

#include "store/hash.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"
#include "store/text_file.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

/// `text` is UTF-8.
template <typename OnCharacter>
void for_each_character(std::string_view text, OnCharacter on_character) {
  while (!text.empty()) {
    std::size_t bytes = 1;
    while (bytes < text.size() && (static_cast<unsigned char>(text[bytes]) & 0xC0U) == 0x80)
      ++bytes;
    on_character(text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

}  // namespace

Corpus::Corpus(const std::filesystem::path& file, std::int64_t context)
    : context_(static_cast<std::size_t>(context)) {
  const std::string text = store::read_text_file(file, 1024 * store::mebibyte);
  hash_ = store::content_hash(text);
  std::map<std::string_view, std::uint16_t> numbers;
  for_each_character(text, [&](std::string_view character) { numbers.try_emplace(character); });
  if (numbers.size() > std::numeric_limits<std::uint16_t>::max()) {
    throw Error(ErrorKind::invalid, concat(file, " has more than 65,535 different characters"));
  }
  for (auto& [character, number] : numbers) {
    alphabet_ += character;
    number = static_cast<std::uint16_t>(alphabet_size_++);
  }
  for_each_character(text,
                     [&](std::string_view character) { tokens_.push_back(numbers[character]); });
  training_size_ = tokens_.size() * 9 / 10;
  if (training_size_ <= context_ || tokens_.size() - training_size_ < 2) {
    throw Error(
        ErrorKind::invalid,
        concat(file, " has ", store::count_of(tokens_.size(), "character"), ", too few for a ",
               "context of ", context, "; use a longer text or a smaller model.context"));
  }
}

void Corpus::add_window(Batch& batch, std::size_t start) const {
  for (std::size_t at = start; at < start + context_; ++at) {
    const bool has_next = at + 1 < tokens_.size();
    batch.inputs.push_back(has_next ? tokens_[at] : 0);
    batch.targets.push_back(has_next ? tokens_[at + 1] : no_target);
  }
}

Batch Corpus::training_batch(std::int64_t seed, std::int64_t step, std::int64_t rows) const {
  // The standard fixes this generator's output, but not that of the distributions.
  std::mt19937_64 generator(store::checksum(concat(seed, " ", step)));
  Batch batch;
  for (std::int64_t row = 0; row < rows; ++row)
    add_window(batch, generator() % (training_size_ - context_));
  return batch;
}

Batch Corpus::held_out(std::size_t windows_max) const {
  const std::size_t targets = tokens_.size() - training_size_ - 1;
  const std::size_t windows = (targets + context_ - 1) / context_;
  const std::size_t taken = std::min(windows, windows_max);
  Batch batch;
  for (std::size_t index = 0; index < taken; ++index) {
    add_window(batch, training_size_ + (index * windows / taken * context_));
  }
  return batch;
}

}  // namespace waypost::trainer
