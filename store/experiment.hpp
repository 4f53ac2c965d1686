#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/history.hpp"
#include "store/series.hpp"

namespace waypost::store {

/// How an experiment came to be: the content of its `experiment.json`.
struct Origin {
  /// Unique to this creation, so it tells our experiment from another with the same key.
  std::string token{};
  std::int64_t created_ms = 0;
  /// What the upload must make sure of. `get` means that the key must already be on Comet.
  Mode mode = Mode::get_or_create;
  /// The creator's start, but for `launch` and `after`.
  AttemptStart creator{};
  int creator_rank = 0;
};

Json to_json(const Origin& origin);
Origin origin_from_json(const Json& json);

/// Throws `newer_format` if a later release made the experiment, and reads nothing else of it.
void refuse_newer_experiment(const Path& folder);

/// One experiment as it was when it was opened. Opening writes nothing and waits for nobody.
/// For one thread at a time.
class Experiment {
 public:
  /// Damage does not throw: see `problems`. Throws `newer_format`, `not_found` and `io`.
  explicit Experiment(Path folder);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] std::string key() const { return folder_.filename(); }
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] const History& history() const { return first_->history; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return history().attempts; }
  [[nodiscard]] const std::vector<Catalog::Source>& sources() const {
    return first_->catalog.sources();
  }
  [[nodiscard]] State state() const { return history().verdict.state; }
  [[nodiscard]] std::int64_t last_seen_ms() const;

  /// See `SeriesReader`. A series that is not there is empty.
  std::vector<Point> points(const SeriesKey& key);
  Curve curve(const SeriesKey& key);
  /// The bytes that came with an event. Throws `damaged`.
  std::string data_of(const HistoryEvent& event);

  /// What is damaged or missing, as far as reading has found so far.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  struct View {
    explicit View(const Path& folder) : catalog(folder), history(catalog) {}
    Catalog catalog;
    History history;
  };

  /// Calls `read(view)` with the first view, and with newer ones while files vanish under it.
  template <typename Read>
  auto with_files_present(Read read);
  /// Leaves what the first view had of points that a newer one read.
  void restrict_to_first_view(std::vector<Point>& points, const History& newer) const;

  Path folder_;
  Origin origin_;
  std::unique_ptr<View> first_;
  std::unique_ptr<View> newer_;
  std::vector<std::string> problems_;
};

}  // namespace waypost::store
