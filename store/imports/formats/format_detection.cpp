#include "store/imports/formats/format_detection.hpp"

#include <array>

#include "store/imports/formats/csv_log.hpp"
#include "store/imports/formats/json_logs.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/imports/formats/torchtune.hpp"
#include "store/imports/source/lines.hpp"

namespace waypost::store::imports {
namespace {

/// UTF-16 has zeros too, but with or without its mark they alternate with letters.
bool looks_binary(std::string_view start) {
  const bool has_mark = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  return !has_mark && start.find(std::string_view("\0\0", 2)) != std::string_view::npos;
}

}  // namespace

std::optional<SourceLog> recognize(const Path& file, const TableHints& hints, DiscoveredBy chosen) {
  const std::string start = File::open_to_read(file).read_at(0, 64);
  if (std::optional<SourceLog> log = as_event_file(file, start)) return log;
  if (looks_binary(start)) return std::nullopt;
  const std::string head = head_of(file);
  std::optional<SourceLog> log = as_json_log(file, head, hints, chosen);
  if (!log) log = as_torchtune_log(file, head, hints, chosen);
  if (!log) log = as_table(file, head, hints, chosen);
  if (log && !hints.is_version_1) {
    TableHints earlier = hints;
    earlier.is_version_1 = true;
    log->in_version_1 = [file, earlier] { return recognize(file, earlier, DiscoveredBy::by_name); };
  }
  return log;
}

std::string_view name_of(Format format) {
  constexpr std::array<std::string_view, 5> names{"TensorBoard", "Transformers", "torchtune",
                                                  "JSON", "CSV"};
  return names.at(static_cast<std::size_t>(format));
}

}  // namespace waypost::store::imports
