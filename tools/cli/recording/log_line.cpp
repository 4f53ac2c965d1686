#include "tools/cli/recording/log_line.hpp"

#include "store/base/text.hpp"
#include "store/imports/formats/flat_object.hpp"

namespace waypost::cli {

LineParser::LineParser(const store::imports::TableHints& hints, const Position& defaults)
    : maker_(*this, hints, defaults),
      empty_{defaults.step, defaults.epoch, std::string(defaults.context)},
      line_(empty_) {}

void LineParser::add(const std::vector<std::string>& names,
                     std::span<const store::imports::Entry> entries) {
  maker_.add(names, entries, /*is_unterminated=*/false);
}

void LineParser::add_json(std::string_view text) {
  if (!store::trim(text).starts_with('{')) {
    throw Error(ErrorKind::invalid, R"(it is not a JSON object like {"step":1,"loss":0.5}; )"
                                    "for a table, use `waypost import`");
  }
  const Json object = store::parse_json(text);
  const store::imports::FlatObject flat(object, {});
  add(flat.names, flat.entries);
}

LogLine LineParser::take() { return std::exchange(line_, empty_); }

void LineParser::add_row(const store::imports::Row& row) {
  line_.step = row.position.step;
  line_.epoch = row.position.epoch;
  line_.context = row.position.context;
  for (const Metric& metric : row.metrics) line_.metrics.emplace_back(metric.name, metric.value);
  line_.has_first_time = row.time_ms && !std::exchange(has_seen_time_, true);
}

}  // namespace waypost::cli
