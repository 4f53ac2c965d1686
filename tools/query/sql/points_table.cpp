#include "tools/query/sql/points_table.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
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

/// A condition that is pushed down, as one letter of a plan. SQLite still checks each row, so
/// leaving one unused is never wrong.
enum class Pushed : char {
  key = 'k',
  name = 'n',
  like = 'l',
  glob = 'g',
  from = '>',
  to = '<',
  at = '='
};

std::optional<Pushed> pushed_for(sqlite3_index_info* info, int index) {
  const auto& constraint = info->aConstraint[index];
  const int relation = constraint.op;
  const auto is_on = [&](PointColumn column) {
    return constraint.iColumn == static_cast<int>(column);
  };
  if (constraint.usable == 0) return std::nullopt;
  if (is_on(PointColumn::step)) {
    if (relation == SQLITE_INDEX_CONSTRAINT_EQ) return Pushed::at;
    if (relation == SQLITE_INDEX_CONSTRAINT_GT || relation == SQLITE_INDEX_CONSTRAINT_GE)
      return Pushed::from;
    if (relation == SQLITE_INDEX_CONSTRAINT_LT || relation == SQLITE_INDEX_CONSTRAINT_LE)
      return Pushed::to;
  }
  if (is_on(PointColumn::name) && relation == SQLITE_INDEX_CONSTRAINT_LIKE) return Pushed::like;
  if (is_on(PointColumn::name) && relation == SQLITE_INDEX_CONSTRAINT_GLOB) return Pushed::glob;
  if (relation != SQLITE_INDEX_CONSTRAINT_EQ ||
      std::strcmp(sqlite3_vtab_collation(info, index), "BINARY") != 0)
    return std::nullopt;
  if (is_on(PointColumn::key)) return Pushed::key;
  return is_on(PointColumn::name) ? std::optional(Pushed::name) : std::nullopt;
}

int plan_scan(sqlite3_vtab* /*table*/, sqlite3_index_info* info) {
  std::string plan;
  double rows = 1e10;
  for (int index = 0; index < info->nConstraint; ++index) {
    const std::optional<Pushed> pushed = pushed_for(info, index);
    if (!pushed) continue;
    plan += static_cast<char>(*pushed);
    info->aConstraintUsage[index].argvIndex = static_cast<int>(plan.size());
    rows /= *pushed == Pushed::key || *pushed == Pushed::at ? 1000 : 10;
  }
  info->idxStr = sqlite3_mprintf("%s", plan.c_str());
  info->needToFreeIdxStr = 1;
  // Even one row takes a whole chunk, and without a key every experiment is opened.
  info->estimatedCost =
      rows + (plan.find(static_cast<char>(Pushed::key)) == std::string::npos ? 1e8 : 4096);
  info->estimatedRows = static_cast<sqlite3_int64>(rows) + 1;
  return SQLITE_OK;
}

struct PointFilter {
  void add(Pushed pushed, sqlite3_value* value) {
    const int type = sqlite3_value_type(value);
    if (pushed == Pushed::from || pushed == Pushed::to || pushed == Pushed::at) {
      if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) return;
      if (pushed != Pushed::to) from = std::max(from, sqlite3_value_double(value));
      if (pushed != Pushed::from) to = std::min(to, sqlite3_value_double(value));
    } else if (type == SQLITE_TEXT) {
      const auto* const start = reinterpret_cast<const char*>(sqlite3_value_text(value));
      std::string text(start, static_cast<std::size_t>(sqlite3_value_bytes(value)));
      if (pushed == Pushed::key) key = text;
      names.emplace_back(pushed, std::move(text));
    }
  }

  [[nodiscard]] bool takes(const std::string& name) const {
    return std::ranges::all_of(names, [&](const auto& condition) {
      const auto& [pushed, text] = condition;
      if (pushed == Pushed::like) return sqlite3_strlike(text.c_str(), name.c_str(), 0) == 0;
      if (pushed == Pushed::glob) return sqlite3_strglob(text.c_str(), name.c_str()) == 0;
      return pushed == Pushed::key || text == name;
    });
  }

  [[nodiscard]] bool meets(std::int64_t first_step, std::int64_t last_step) const {
    return static_cast<double>(last_step) >= from && static_cast<double>(first_step) <= to;
  }

  std::optional<std::string> key;
  std::vector<std::pair<Pushed, std::string>> names;
  double from = -std::numeric_limits<double>::infinity();
  double to = std::numeric_limits<double>::infinity();
};

struct PointsTable : sqlite3_vtab {
  PointsSource* source = nullptr;
};

class PointsScan : public sqlite3_vtab_cursor {
 public:
  explicit PointsScan(PointsSource& source) : sqlite3_vtab_cursor{}, source_(&source) {}

  void start(PointFilter filter) {
    filter_ = std::move(filter);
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

  /// The same in every scan, since SQLite tells by it which rows both sides of an OR have found.
  [[nodiscard]] std::int64_t row() const {
    const store::Point& point = record_.front();
    return static_cast<std::int64_t>(store::checksum(store::concat(
        key_, " ", point.attempt, " ", point.record, " ", point.repeat, " ", current_->name)));
  }

  void give(PointColumn column, sqlite3_context* result) const {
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
        if (std::isnan(point.value)) text(store::format_double(point.value));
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

  void note_problems() {
    if (!experiment_) return;
    for (const std::string& problem : store::gaps_of(*experiment_)) note(problem);
  }

 private:
  void note(const std::string& problem) {
    if (std::ranges::count(source_->problems, problem) == 0) source_->problems.push_back(problem);
  }

  /// Empty at the end of the current series.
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
        keys_.pop_back();
      }
      current_ = series_.back();
      series_.pop_back();
      store::SeriesCursor cursor =
          experiment_->cursor(current_->key, [this](const store::ChunkRef& piece) {
            return !filter_.meets(piece.frame->step_min, piece.frame->step_max);
          });
      if (source_->has_hidden) {
        cursor_.emplace(std::move(cursor));
      } else {
        ordered_.emplace(std::move(cursor));
      }
    }
    return true;
  }

  /// A join scans one experiment again and again, so the last one stays open.
  void open(const std::string& key) {
    if (!experiment_ || key != key_) {
      note_problems();
      experiment_.reset();
      key_ = key;
      if (!store::is_key(key) || !source_->store->has(key)) return;
      try {
        experiment_.emplace(source_->store->folder_of(key));
      } catch (const std::exception& error) {
        if (store::lacks_descriptors(error)) throw;
        note(store::concat(key, ": ", error.what()));
        return;
      }
      named_ = store::named_series(experiment_->history());
      source_->names->consider(named_);
    }
    for (const store::NamedSeries& series : named_) {
      if (filter_.takes(series.name)) series_.push_back(&series);
    }
    std::ranges::reverse(series_);
  }

  PointsSource* source_;
  PointFilter filter_;
  /// These two hold what is left, with the next one last.
  std::vector<std::string> keys_;
  std::vector<const store::NamedSeries*> series_;
  std::string key_;
  std::optional<store::Experiment> experiment_;
  std::vector<store::NamedSeries> named_;
  const store::NamedSeries* current_ = nullptr;
  /// With hidden points, a series is read as it was logged, and otherwise in order.
  std::optional<store::SeriesCursor> cursor_;
  std::optional<store::OrderedPoints> ordered_;
  std::span<const store::Point> record_;
};

/// No exception may pass through SQLite.
template <typename Work>
int with_scan(sqlite3_vtab_cursor* cursor, const Work& work) {
  try {
    work(*static_cast<PointsScan*>(cursor));
    return SQLITE_OK;
  } catch (const std::exception& error) {
    sqlite3_free(cursor->pVtab->zErrMsg);
    cursor->pVtab->zErrMsg = sqlite3_mprintf("%s", error.what());
    return SQLITE_ERROR;
  }
}

sqlite3_module make_points_module() {
  sqlite3_module module{};
  module.xCreate = module.xConnect = [](sqlite3* connection, void* source, int, const char* const*,
                                        sqlite3_vtab** table, char**) {
    *table = new PointsTable{{}, static_cast<PointsSource*>(source)};
    return sqlite3_declare_vtab(connection,
                                store::concat("CREATE TABLE x", points_table.columns).c_str());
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
    const int status = with_scan(cursor, [](PointsScan& scan) { scan.note_problems(); });
    delete static_cast<PointsScan*>(cursor);
    return status;
  };
  module.xFilter = [](sqlite3_vtab_cursor* cursor, int, const char* plan, int count,
                      sqlite3_value** values) {
    return with_scan(cursor, [&](PointsScan& scan) {
      PointFilter filter;
      for (int index = 0; index < count; ++index)
        filter.add(static_cast<Pushed>(plan[index]), values[index]);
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
      scan.give(static_cast<PointColumn>(column), result);
    });
  };
  module.xRowid = [](sqlite3_vtab_cursor* cursor, sqlite3_int64* row) {
    *row = static_cast<PointsScan*>(cursor)->row();
    return SQLITE_OK;
  };
  return module;
}

}  // namespace

void create_points_table(sqlite3* connection, PointsSource& source) {
  static const sqlite3_module module = make_points_module();
  if (sqlite3_create_module(connection, "waypost", &module, &source) != SQLITE_OK ||
      sqlite3_exec(connection, "CREATE VIRTUAL TABLE points USING waypost", nullptr, nullptr,
                   nullptr) != SQLITE_OK) {
    throw Error(ErrorKind::io,
                store::concat("SQLite has no virtual tables: ", sqlite3_errmsg(connection)));
  }
}

}  // namespace waypost::query
