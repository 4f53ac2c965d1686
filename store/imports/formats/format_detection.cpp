#include "store/imports/formats/format_detection.hpp"

#include <array>

#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/imports/formats/csv_log.hpp"
#include "store/imports/formats/json_logs.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/imports/formats/torchtune.hpp"
#include "store/imports/source/lines.hpp"

namespace waypost::store::imports {
namespace {

/// The text formats, in the order in which they are tried. A table comes last, because nearly any
/// text can be read as one.
constexpr std::array text_formats{as_json_log, as_torchtune_log, as_table};

}  // namespace

std::optional<SourceLog> recognize(const Path& file, const TableHints& hints,
                                   DiscoveredBy discovery) {
  const std::string start = File::open_to_read(file).read_at(0, 64);
  if (std::optional<SourceLog> log = as_event_file(file, start)) return log;
  // A binary file is simply no log, whereas text in a wrong encoding gets an error from `head_of`.
  if (decode_text_file(start).find('\0') != std::string::npos) return std::nullopt;
  const std::string head = head_of(file);
  for (const auto& as_log : text_formats) {
    std::optional<SourceLog> log = as_log(file, head, hints, discovery);
    if (!log) continue;
    TableHints earlier = hints;
    earlier.is_version_1 = true;
    log->in_version_1 = [file, earlier] { return recognize(file, earlier, DiscoveredBy::by_name); };
    return log;
  }
  return std::nullopt;
}

}  // namespace waypost::store::imports
