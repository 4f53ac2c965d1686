#pragma once

#include <span>
#include <vector>

#include <waypost/types.hpp>

#include "store/history.hpp"

// Decoding one series, and deciding which of its points are in the default view.
namespace waypost::store {

struct Point {
  std::uint64_t record = 0;
  std::int64_t time_ms = 0;
  std::int64_t step = 0;
  double epoch = 0;
  double value = 0;
  /// An index into `History::attempts`.
  std::uint32_t attempt = 0;
  /// Tells apart the values of a name that one call gave twice.
  std::uint16_t repeat = 0;
  /// The layout's flags. `step` and `epoch` are 0 unless these say that they were given.
  std::uint8_t flags = 0;
  /// Replaced by a later launch, or set aside by a rewind.
  bool is_hidden = false;
};

class SeriesReader {
 public:
  /// A damaged chunk is named in `problems`, and its points are left out.
  SeriesReader(Catalog& catalog, const History& history, std::vector<std::string>& problems)
      : catalog_(&catalog), history_(&history), problems_(&problems) {}

  /// Every point once, hidden ones too, in the order of their attempts and then as logged.
  std::vector<Point> points(std::span<const Piece> pieces);
  /// The points of the default view that have a step.
  Curve curve(std::span<const Piece> pieces);

 private:
  template <typename Number>
  void decode(const Piece& piece, std::size_t column, std::vector<Number>& into);
  /// Runs `read`, and returns false if it met damage.
  template <typename Read>
  bool tolerate(Read read);
  [[nodiscard]] bool is_plain(std::span<const Piece> pieces) const;
  void hide_replaced(std::span<Point> points) const;

  Catalog* catalog_;
  const History* history_;
  std::vector<std::string>* problems_;
};

}  // namespace waypost::store
