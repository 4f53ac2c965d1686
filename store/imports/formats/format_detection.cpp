#include "store/imports/formats/format_detection.hpp"

#include <array>

#include "store/base/text.hpp"
#include "store/imports/formats/csv_log.hpp"
#include "store/imports/formats/json_logs.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/imports/formats/torchtune.hpp"
#include "store/imports/source/lines.hpp"

namespace waypost::store::imports {

std::optional<SourceLog> recognize(const Path& file, const TableHints& hints, DiscoveredBy chosen) {
  const std::string start = File::open_to_read(file).read_at(0, 64);
  if (std::optional<SourceLog> log = as_event_file(file, start)) return log;
  // A binary file is simply no log, whereas text in a wrong encoding gets an error from `head_of`.
  if (decode_text_file(start).find('\0') != std::string::npos) return std::nullopt;
  const std::string head = head_of(file);
  std::optional<SourceLog> log = as_json_log(file, head, hints, chosen);
  if (!log) log = as_torchtune_log(file, head, hints, chosen);
  // A table comes last, because nearly any text can be read as one.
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
