#include "tools/query/sql/points_table.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/index/series_index.hpp"
#include "store/read/experiment.hpp"

namespace waypost::query {
namespace {

enum class PointColumn : std::uint8_t {
  key,
  name,
  context,
  step,
  value,
  time,
  rank,
  attempt,
  epoch,
  hidden
};

/// A condition that is pushed down into the scan. A plan is a string of these characters. SQLite
/// still checks each row, so leaving a condition unused is never wrong.
enum class Pushdown : char {
  key = 'k',
  name = 'n',
  like = 'l',
  glob = 'g',
  from = '>',
  to = '<',
  at = '='
};

std::optional<Pushdown> pushdown_for(sqlite3_index_info* info, int index) {
  const auto& constraint = info->aConstraint[index];
  const int relation = constraint.op;
  const auto is_on = [&](PointColumn column) {
    return constraint.iColumn == static_cast<int>(column);
  };
  if (constraint.usable == 0) return std::nullopt;
  if (is_on(PointColumn::step)) {
    if (relation == SQLITE_INDEX_CONSTRAINT_EQ) return Pushdown::at;
    if (relation == SQLITE_INDEX_CONSTRAINT_GT || relation == SQLITE_INDEX_CONSTRAINT_GE)
      return Pushdown::from;
    if (relation == SQLITE_INDEX_CONSTRAINT_LT || relation == SQLITE_INDEX_CONSTRAINT_LE)
      return Pushdown::to;
  }
  if (is_on(PointColumn::name) && relation == SQLITE_INDEX_CONSTRAINT_LIKE) return Pushdown::like;
  if (is_on(PointColumn::name) && relation == SQLITE_INDEX_CONSTRAINT_GLOB) return Pushdown::glob;
  if (relation != SQLITE_INDEX_CONSTRAINT_EQ ||
      std::strcmp(sqlite3_vtab_collation(info, index), "BINARY") != 0)
    return std::nullopt;
  if (is_on(PointColumn::key)) return Pushdown::key;
  return is_on(PointColumn::name) ? std::optional(Pushdown::name) : std::nullopt;
}

/// Tells SQLite which conditions the scan can use, and what the scan then costs.
int plan_scan(sqlite3_vtab* /*table*/, sqlite3_index_info* info) {
  std::string plan;
  double rows = 1e10;
  for (int index = 0; index < info->nConstraint; ++index) {
    const std::optional<Pushdown> pushdown = pushdown_for(info, index);
    if (!pushdown) continue;
    plan += static_cast<char>(*pushdown);
    info->aConstraintUsage[index].argvIndex = static_cast<int>(plan.size());
    rows /= *pushdown == Pushdown::key || *pushdown == Pushdown::at ? 1000 : 10;
  }
  info->idxStr = sqlite3_mprintf("%s", plan.c_str());
  info->needToFreeIdxStr = 1;
  // Even one row takes a whole chunk, and without a key every experiment is opened.
  info->estimatedCost =
      rows + (plan.find(static_cast<char>(Pushdown::key)) == std::string::npos ? 1e8 : 4096);
  info->estimatedRows = static_cast<sqlite3_int64>(rows) + 1;
  return SQLITE_OK;
}

/// The pushed-down conditions of one scan, with their values.
struct PointFilter {
  void add(Pushdown pushdown, sqlite3_value* value) {
    const int type = sqlite3_value_type(value);
    if (pushdown == Pushdown::from || pushdown == Pushdown::to || pushdown == Pushdown::at) {
      if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) return;
      if (pushdown != Pushdown::to) from = std::max(from, sqlite3_value_double(value));
      if (pushdown != Pushdown::from) to = std::min(to, sqlite3_value_double(value));
    } else if (type == SQLITE_TEXT) {
      const auto* const start = reinterpret_cast<const char*>(sqlite3_value_text(value));
      std::string text(start, static_cast<std::size_t>(sqlite3_value_bytes(value)));
      if (pushdown == Pushdown::key) key = text;
      if (pushdown == Pushdown::name) exact_name = text;
      names.emplace_back(pushdown, std::move(text));
    }
  }

  [[nodiscard]] bool takes(const std::string& name) const {
    return std::ranges::all_of(names, [&](const auto& condition) {
      const auto& [pushdown, text] = condition;
      if (pushdown == Pushdown::like) return sqlite3_strlike(text.c_str(), name.c_str(), 0) == 0;
      if (pushdown == Pushdown::glob) return sqlite3_strglob(text.c_str(), name.c_str()) == 0;
      return pushdown == Pushdown::key || text == name;
    });
  }

  [[nodiscard]] bool meets(std::int64_t first_step, std::int64_t last_step) const {
    return static_cast<double>(last_step) >= from && static_cast<double>(first_step) <= to;
  }

  std::optional<std::string> key;
  std::optional<std::string> exact_name;
  std::vector<std::pair<Pushdown, std::string>> names;
  double from = -std::numeric_limits<double>::infinity();
  double to = std::numeric_limits<double>::infinity();
};

struct PointsTable : sqlite3_vtab {
  PointsSource* source = nullptr;
};

/// A cursor over experiments, their series, and those series' points.
class PointsScan : public sqlite3_vtab_cursor {
 public:
  explicit PointsScan(PointsSource& source) : sqlite3_vtab_cursor{}, source_(&source) {}

  void start(PointFilter filter) {
    filter_ = std::move(filter);
    if (source_->exported != nullptr) filter_.key = source_->exported->key();
    keys_ = filter_.key ? std::vector{*filter_.key} : source_->store->keys();
    std::ranges::reverse(keys_);
    cursor_.reset();
    ordered_.reset();
    series_.clear();
    record_ = {};
    advance();
  }

  void advance() {
    for (;;) {
      if (!record_.empty()) record_ = record_.subspan(1);
      if (record_.empty() && !next_record()) return;
      if (filter_.meets(record_.front().step, record_.front().step)) return;
    }
  }

  [[nodiscard]] bool is_at_end() const { return record_.empty(); }

  /// Returns the rowid. It is the same in every scan, since SQLite uses it to tell which rows both
  /// sides of an OR have found.
  [[nodiscard]] std::int64_t row() const {
    const store::Point& point = record_.front();
    return static_cast<std::int64_t>(store::checksum(concat(
        key_, " ", point.attempt, " ", point.record, " ", point.repeat, " ", current_->name)));
  }

  void return_column(PointColumn column, sqlite3_context* result) const {
    const store::Point& point = record_.front();
    const auto text = [&](std::string_view bytes) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own macro.
      sqlite3_result_text64(result, bytes.data(), bytes.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
    };
    switch (column) {
      case PointColumn::key:
        text(key_);
        break;
      case PointColumn::name:
        text(current_->name);
        break;
      case PointColumn::context:
        if (!current_->key.context.empty()) text(current_->key.context);
        break;
      case PointColumn::step:
        if (point.has(store::has_step)) sqlite3_result_int64(result, point.step);
        break;
      case PointColumn::value:
        sqlite3_result_double(result, point.value);
        if (std::isnan(point.value) && source_->exported == nullptr) text("NaN");
        if (point.has(store::is_text)) text(experiment_->text_of(point));
        break;
      case PointColumn::time:
        sqlite3_result_int64(result, point.time_ms);
        break;
      case PointColumn::rank:
        sqlite3_result_int(result, current_->key.rank);
        break;
      case PointColumn::attempt:
        sqlite3_result_int64(
            result, static_cast<std::int64_t>(experiment_->attempts()[point.attempt].number));
        break;
      case PointColumn::epoch:
        if (point.has(store::has_epoch)) sqlite3_result_double(result, point.epoch);
        break;
      case PointColumn::hidden:
        sqlite3_result_int(result, point.is_hidden ? 1 : 0);
        break;
    }
  }

  void collect_problems() {
    if (!opened_) return;
    for (const std::string& problem : store::gaps_of(*opened_)) note(problem);
  }

 private:
  void note(const std::string& problem) {
    if (std::ranges::count(source_->problems, problem) == 0) source_->problems.push_back(problem);
  }

  /// Returns the next record's points, or none at the end of the current series.
  std::span<const store::Point> next_in_series() {
    if (cursor_) return cursor_->next();
    const store::Point* const point = ordered_ ? ordered_->next() : nullptr;
    return {point, point == nullptr ? 0U : 1U};
  }

  bool next_record() {
    while ((record_ = next_in_series()).empty()) {
      cursor_.reset();
      ordered_.reset();
      while (series_.empty()) {
        if (keys_.empty()) return false;
        open(keys_.back());
        key_ = std::move(keys_.back());
        keys_.pop_back();
      }
      current_ = series_.back();
      series_.pop_back();
      store::SeriesCursor cursor =
          experiment_->cursor(current_->key, [this](const store::ChunkRef& chunk) {
            return !filter_.meets(chunk.frame->step_min, chunk.frame->step_max);
          });
      if (source_->has_hidden) {
        cursor_.emplace(std::move(cursor));
      } else {
        ordered_.emplace(std::move(cursor));
      }
    }
    return true;
  }

  /// Queues the experiment's series that pass the filter. A join scans one experiment again and
  /// again, so the last one stays open.
  void open(const std::string& key) {
    if (source_->exported != nullptr) {
      experiment_ = source_->exported;
      named_.emplace(experiment_->history());
    } else if (!opened_ || key != key_) {
      collect_problems();
      opened_.reset();
      if (!store::is_key(key) || !source_->store->has(key)) return;
      try {
        experiment_ = &opened_.emplace(source_->store->folder_of(key));
      } catch (const std::exception& error) {
        if (store::lacks_descriptors(error)) throw;
        note(concat(key, ": ", error.what()));
        return;
      }
      source_->names->consider(named_.emplace(experiment_->history()).all());
    }
    if (filter_.exact_name) candidates_ = named_->candidates(*filter_.exact_name);
    for (const store::NamedSeries& series : filter_.exact_name ? candidates_ : named_->all()) {
      if (filter_.takes(series.name)) series_.push_back(&series);
    }
    std::ranges::reverse(series_);
  }

  PointsSource* source_;
  PointFilter filter_;
  /// `keys_` and `series_` hold what is left to scan, with the next one last.
  std::vector<std::string> keys_;
  std::vector<const store::NamedSeries*> series_;
  std::string key_;
  std::optional<store::Experiment> opened_;
  store::Experiment* experiment_ = nullptr;
  std::optional<store::SeriesIndex> named_;
  std::vector<store::NamedSeries> candidates_;
  const store::NamedSeries* current_ = nullptr;
  /// With hidden points, a series is read as it was logged, and otherwise in order.
  std::optional<store::SeriesCursor> cursor_;
  std::optional<store::OrderedPoints> ordered_;
  std::span<const store::Point> record_;
};

/// Runs `work` on the cursor, and keeps any exception from passing through SQLite.
template <typename Work>
int with_scan(sqlite3_vtab_cursor* cursor, const Work& work) {
  try {
    work(*static_cast<PointsScan*>(cursor));
    return SQLITE_OK;
  } catch (...) {
    static_cast<PointsTable*>(cursor->pVtab)->source->failure = std::current_exception();
    return SQLITE_ERROR;
  }
}

sqlite3_module make_points_module() {
  sqlite3_module module{};
  module.xCreate = module.xConnect = [](sqlite3* connection, void* source, int, const char* const*,
                                        sqlite3_vtab** table, char**) {
    *table = new PointsTable{{}, static_cast<PointsSource*>(source)};
    return sqlite3_declare_vtab(connection, concat("CREATE TABLE x", points_table.columns).c_str());
  };
  module.xDestroy = module.xDisconnect = [](sqlite3_vtab* table) {
    delete static_cast<PointsTable*>(table);
    return SQLITE_OK;
  };
  module.xBestIndex = plan_scan;
  module.xOpen = [](sqlite3_vtab* table, sqlite3_vtab_cursor** cursor) {
    *cursor = new PointsScan(*static_cast<PointsTable*>(table)->source);
    return SQLITE_OK;
  };
  module.xClose = [](sqlite3_vtab_cursor* cursor) {
    const int status = with_scan(cursor, [](PointsScan& scan) { scan.collect_problems(); });
    delete static_cast<PointsScan*>(cursor);
    return status;
  };
  module.xFilter = [](sqlite3_vtab_cursor* cursor, int, const char* plan, int count,
                      sqlite3_value** values) {
    return with_scan(cursor, [&](PointsScan& scan) {
      PointFilter filter;
      for (int index = 0; index < count; ++index)
        filter.add(static_cast<Pushdown>(plan[index]), values[index]);
      scan.start(std::move(filter));
    });
  };
  module.xNext = [](sqlite3_vtab_cursor* cursor) {
    return with_scan(cursor, [](PointsScan& scan) { scan.advance(); });
  };
  module.xEof = [](sqlite3_vtab_cursor* cursor) {
    return static_cast<PointsScan*>(cursor)->is_at_end() ? 1 : 0;
  };
  module.xColumn = [](sqlite3_vtab_cursor* cursor, sqlite3_context* result, int column) {
    return with_scan(cursor, [&](const PointsScan& scan) {
      scan.return_column(static_cast<PointColumn>(column), result);
    });
  };
  module.xRowid = [](sqlite3_vtab_cursor* cursor, sqlite3_int64* row) {
    *row = static_cast<PointsScan*>(cursor)->row();
    return SQLITE_OK;
  };
  return module;
}

}  // namespace

void create_points_table(sqlite3* connection, PointsSource& source, const char* name) {
  static const sqlite3_module module = make_points_module();
  const std::string create = concat("CREATE VIRTUAL TABLE ", name, " USING waypost");
  if (sqlite3_create_module(connection, "waypost", &module, &source) != SQLITE_OK ||
      sqlite3_exec(connection, create.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw Error(ErrorKind::io,
                concat("SQLite has no virtual tables: ", sqlite3_errmsg(connection)));
  }
}

}  // namespace waypost::query
