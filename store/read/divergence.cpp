#include "store/read/divergence.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "store/base/text.hpp"

namespace waypost::store {
namespace {

enum class LossKind : std::uint8_t { none, other, main };

/// A name such as `train_loss_step` or `loss/train` is the main loss, and `aux_loss` is another.
LossKind loss_kind_of(const SeriesKey& key) {
  constexpr auto losses =
      std::to_array<std::string_view>({"loss", "losses", "nll", "xent", "ppl", "perplexity"});
  constexpr auto of_main =
      std::to_array<std::string_view>({"train", "training", "total", "step", "batch", "epoch"});
  // After the word for a loss, these name a number that multiplies it, as `loss_scale` does.
  constexpr auto factors = std::to_array<std::string_view>(
      {"scale", "scaler", "scaling", "weight", "weights", "coef", "coefficient", "factor"});
  std::string name = lower_case(key.context + " " + key.name);
  if (std::ranges::none_of(losses, [&](auto word) { return name.find(word) != std::string::npos; }))
    return LossKind::none;
  std::ranges::replace_if(
      name, [](char character) { return character < 'a' || character > 'z'; }, ' ');
  bool is_loss = false;
  bool is_main = true;
  std::istringstream words(name);
  for (std::string word; words >> word;) {
    const bool names_loss = std::ranges::count(losses, word) > 0;
    is_loss =
        (is_loss && std::ranges::count(factors, word) == 0) || names_loss || word.ends_with("loss");
    is_main = is_main && (names_loss || std::ranges::count(of_main, word) > 0);
  }
  if (!is_loss) return LossKind::none;
  return is_main ? LossKind::main : LossKind::other;
}

/// Reads only the chunks' statistics. `newest` is the chunk with the series' last value.
bool has_diverged(const Experiment& experiment, std::span<const ChunkRef> chunks,
                  const ChunkRef& newest, NeverFinite never_finite) {
  constexpr double growth_max = 1e6;
  const auto extremes_of = [&](const ChunkRef& chunk) {
    return experiment.segments().chunk_stats(*chunk.source, *chunk.frame, chunk.name_index);
  };
  const std::optional<ChunkStats> last = extremes_of(newest);
  // A NaN fails this comparison, and so goes on to be judged.
  if (!last || std::abs(last->last) <= growth_max) return false;
  if (!std::isfinite(last->last) && never_finite == NeverFinite::is_diverged) return true;
  return std::ranges::any_of(chunks, [&](const ChunkRef& chunk) {
    const double lowest = extremes_of(chunk).value_or(ChunkStats()).minimum;
    return std::isfinite(lowest) && (!std::isfinite(last->last) ||
                                     last->last > growth_max * std::max(1.0, std::abs(lowest)));
  });
}

}  // namespace

std::string diverged_loss(const Experiment& experiment, int rank,
                          const std::function<bool(const Attempt&)>& counts,
                          NeverFinite never_finite) {
  std::map<LossKind, std::string> diverged;
  bool has_main_loss = false;
  for (const auto& [key, chunks] : experiment.history().series) {
    const LossKind kind = key.rank == rank ? loss_kind_of(key) : LossKind::none;
    if (kind == LossKind::none) continue;
    const ChunkRef& newest = *std::ranges::max_element(chunks, {}, [](const ChunkRef& chunk) {
      return std::pair(chunk.attempt, chunk.frame->record_range.last);
    });
    const bool is_number = (newest.frame->schema.flags & is_text) == 0;
    if (!is_number || !counts(experiment.attempts()[newest.attempt])) continue;
    has_main_loss = has_main_loss || kind == LossKind::main;
    if (has_diverged(experiment, chunks, newest, never_finite)) diverged[kind] = key.name;
  }
  return diverged[has_main_loss ? LossKind::main : LossKind::other];
}

}  // namespace waypost::store
