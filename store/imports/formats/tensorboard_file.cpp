#include "store/imports/formats/tensorboard_file.hpp"

#include <cmath>
#include <set>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/protobuf.hpp"
#include "store/imports/formats/tensorboard_records.hpp"
#include "store/imports/formats/tensorboard_values.hpp"

namespace waypost::store::imports {
namespace {

/// Turns `Event` messages into logging calls.
class EventReader {
 public:
  explicit EventReader(LogSink& sink) : sink_(&sink) {}

  /// The fields of `Event` are 1 `wall_time`, 2 `step`, 5 `summary` and 7 `session_log`, whose
  /// status 1 is `START`.
  void read(std::string_view event) {
    Row row{.position = {.step = 0}};
    std::string_view summary;
    bool starts_session = false;
    for_each_field(event, [&](const WireField& field) {
      if (field.number == 1) {
        const auto seconds = field.fixed<double>();
        if (seconds > 0 && seconds < 1e11) row.time_ms = std::llround(seconds * 1000);
      } else if (field.number == 2) {
        row.position.step = static_cast<std::int64_t>(field.varint);
      } else if (field.number == 5) {
        summary = field.bytes;
      } else if (field.number == 7) {
        starts_session = find_field(field.bytes, 1).varint == 1;
      }
    });
    if (starts_session) sink_->purge_from(*row.position.step);
    metrics_.clear();
    for_each_field(summary, [&](const WireField& field) {
      if (field.number == 1) read_value(field.bytes);
    });
    row.metrics = metrics_;
    if (!metrics_.empty()) sink_->add_row(row);
  }

  void warn_of_omissions(const Path& file, Diagnostics& diagnostics) const {
    if (other_tags_.empty()) return;
    diagnostics.warn(file, "left out ", pluralize(other_tags_.size(), "tag"),
                     " with no scalars, such as ", in_quotes(*other_tags_.begin()));
  }

 private:
  /// The fields of `Summary.Value` are 1 `tag`, 2 `simple_value`, 8 `tensor` and 9 `metadata`.
  void read_value(std::string_view message) {
    std::string_view tag;
    std::optional<double> number;
    std::optional<std::string_view> tensor;
    std::string_view plugin;
    for_each_field(message, [&](const WireField& field) {
      if (field.number == 1) tag = field.bytes;
      if (field.number == 2) number = field.fixed<float>();
      if (field.number == 8) tensor = field.bytes;
      if (field.number == 9) plugin = find_field(field.bytes, 1).bytes;
    });
    const std::string_view plugin_name = find_field(plugin, 1).bytes;
    if (plugin_name == "hparams") {
      const Json map = hyperparameters_of(find_field(plugin, 2).bytes);
      if (!map.empty()) sink_->add_params(map);
      return;
    }
    // A writer may name the plugin only in a tag's first event.
    const bool is_other =
        plugin_name.empty() ? other_tags_.contains(tag) : plugin_name != "scalars";
    if (tensor && !is_other) number = scalar_of_tensor(*tensor);
    if (!number) {
      other_tags_.emplace(tag);
    } else if (is_name(tag)) {
      metrics_.emplace_back(tag, *number);
    } else {
      throw Error(ErrorKind::damaged, "a tag is empty, longer than 1,024 bytes or not UTF-8");
    }
  }

  LogSink* sink_;
  std::vector<Metric> metrics_;
  /// The tags of images, histograms and whatever else is not a scalar.
  std::set<std::string, std::less<>> other_tags_;
};

Diagnostics replay_events(const Path& file, LogSink& sink) {
  EventReader reader(sink);
  Diagnostics diagnostics =
      for_each_event_record(file, [&](std::string_view event) { reader.read(event); });
  reader.warn_of_omissions(file, diagnostics);
  return diagnostics;
}

/// Hashes two events, because the first may hold nothing but a time to the second.
std::string hash_of_first_events(const Path& file) {
  std::string start;
  until_stopped([&] {
    for_each_event_record(file, [&, count = 0](std::string_view event) mutable {
      start += event;
      if (++count == 2) throw StopReplay();
    });
  });
  return content_hash(start);
}

}  // namespace

std::optional<SourceLog> as_event_file(const Path& file, std::string_view start) {
  // Datasets have the same framing, but only an event begins with its time.
  if (!starts_event_record(start) || !start.substr(event_header_bytes).starts_with('\x09'))
    return std::nullopt;
  return SourceLog{file, tensorboard_format,
                   [file](LogSink& sink) { return replay_events(file, sink); },
                   [file] { return hash_of_first_events(file); }};
}

}  // namespace waypost::store::imports
