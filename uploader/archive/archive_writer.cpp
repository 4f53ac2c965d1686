#include "uploader/archive/archive_writer.hpp"

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/comet/zip.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/run_state.hpp"

namespace waypost::uploader {
namespace {

class ArchiveWriter {
 public:
  ArchiveWriter(store::Experiment& experiment, const Path& file, bool sends_secrets)
      : experiment_(&experiment),
        filter_(outbound_filter_for(experiment, sends_secrets)),
        messages_(scratch_.path()),
        zip_(file) {}

  std::vector<std::string> write() {
    filter_.mask_text_of(*experiment_);
    for (const MetadataItem& item : comet_metadata_items(*experiment_))
      add_metadata(item.redacted(filter_));
    if (experiment_->state() == State::unknown)
      add_metadata({.kind = MetadataItem::Kind::other, .name = state_name, .value = "unknown"});
    for (const auto& [series, chunks] : experiment_->history().series) add_series(series);
    experiment_->for_each_event(store::EventGroup::output, [&](const store::HistoryEvent& event) {
      if (!store::OutputEvent::decode(event.body()).is_copy) add_output(event);
    });
    OutgoingFiles files(*experiment_, {}, {});
    for (const OutgoingFile& file : files.all) {
      try {
        FilteredFile filtered(filter_, *experiment_, file);
        filtered.read_through();
        if (filtered.is_kept()) {
          files.problems.push_back(store::describe_kept(filtered.file.asset.label.name));
        } else {
          add_file(filtered.file);
        }
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::damaged) throw;
        files.problems.emplace_back(error.what());
      }
    }
    messages_.flush();
    zip_.add_file("messages.json", messages_.path());
    add_member("experiment.json", store::dump(about()));
    zip_.close();
    return files.problems;
  }

 private:
  [[nodiscard]] Json about() const {
    const store::CreationRecord& creation = experiment_->creation();
    const store::ExperimentStatus& status = experiment_->history().status;
    const bool has_crashed = has_ended(*experiment_) && is_crash(status.state);
    const bool has_error = has_crashed || status.state == State::unknown;
    return {{"offline_id", experiment_->key()},
            {"project_name", store::text_or_null(creation.creator.project)},
            {"workspace", store::text_or_null(creation.creator.workspace)},
            {"start_time", creation.created_ms},
            {"stop_time", experiment_->last_seen_ms()},
            {"tags", tags_},
            {"resume_strategy", store::name_of(creation.mode)},
            {"comet_start_sourced", true},
            {"user_provided_experiment_key", true},
            {"customer_error_reported", has_crashed},
            {"customer_error_message", has_error ? Json(error_of(status)) : Json()}};
  }

  void add_member(const std::string& name, std::string_view bytes) {
    store::File::create(scratch_.path() / name).write_at(0, bytes);
    zip_.add_file(name, scratch_.path() / name);
  }

  void add_message(std::string_view type, Json payload) {
    messages_.append(store::dump({{"type", type}, {"payload", std::move(payload)}}) + "\n");
  }

  void add_parameter(const Json& entry) {
    const Json& value = entry.at("parameterValue");
    Json payload{{"local_timestamp", entry.at("timestamp")}};
    if (!entry.at("context").is_null()) payload["context"] = entry.at("context");
    payload[value.is_array() ? "params" : "param"] = {{"paramName", entry.at("parameterName")},
                                                      {"paramValue", value},
                                                      {"step", entry.at("step")},
                                                      {"source", entry.at("source")}};
    add_message("parameter_msg", std::move(payload));
  }

  void add_metadata(const MetadataItem& item) {
    switch (item.kind) {
      case MetadataItem::Kind::parameter:
        add_parameter(parameter_entry(item));
        break;
      case MetadataItem::Kind::other:
        add_message("log_other", {{"key", item.name}, {"value", comet_value(item.value, false)}});
        break;
      case MetadataItem::Kind::tags:
        tags_ = item.value;
        break;
      case MetadataItem::Kind::html:
        add_message("htmlOverride", {{"htmlOverride", item.value}});
        break;
      case MetadataItem::Kind::topic:
        for (const Json& message : detail_messages(item.name, item.value, item.time_ms)) {
          messages_.append(store::dump(message) + "\n");
        }
    }
  }

  void add_series(const store::SeriesKey& stored) {
    const store::SeriesKey series = filter_.redact_name(stored);
    const std::string opening = concat(
        R"({"type":"metric_msg","payload":{)",
        series.context.empty() ? "" : concat(R"("context":)", store::dump(series.context), ","),
        R"("metric":{"metricName":)", store::dump(metric_name_of(series)), ",");
    std::string line;
    experiment_->for_each_point(stored, [&](const store::Point& point) {
      if (point.is_hidden) return;
      line = opening;
      append_point_fields(line, point, *experiment_);
      line += concat(R"(},"local_timestamp":)", point.time_ms, "}}\n");
      messages_.append(line);
    });
  }

  void add_output(const store::HistoryEvent& event) {
    Json payload = event.body();
    payload.update({{"output", experiment_->data_of(event)}, {"local_timestamp", event.time_ms}});
    add_message("standard_output", std::move(payload));
  }

  void add_file(const OutgoingFile& file) {
    const store::FileAttributes& label = file.asset.label;
    if (!file.uri.empty() && !label.model.empty()) {
      const Json asset{{"assetId", label.id}, {"remoteUrl", file.uri}, {"fileName", label.name}};
      add_message("remote_model",
                  {{"model_name", label.model}, {"remote_assets", Json::array({asset})}});
      return;
    }
    Json payload{{"additional_params", asset_parameters(file.asset)},
                 {"metadata", label.metadata.is_null() ? Json::object() : label.metadata}};
    Json& parameters = payload["additional_params"];
    parameters["runId"] = nullptr;
    payload["upload_type"] = parameters.value("type", "asset");
    if (label.type == image_type) payload["upload_type"] = "visualization";
    if (label.type == store::git_patch_type) payload["upload_type"] = store::git_patch_type;
    if (!file.uri.empty()) {
      parameters.erase("extension");
      parameters["isRemote"] = true;
      payload["remote_uri"] = file.uri;
      add_message("remote_file", std::move(payload));
      return;
    }
    const std::string member = concat("file", ++files_);
    if (needs_zipping(label)) {
      add_member(member, zipped_patch(file.content ? file.content->read_all() : file.bytes));
    } else if (file.content) {
      zip_.add_file(member, file.content->file());
    } else {
      add_member(member, file.bytes);
    }
    payload.update(
        {{"file_path", member}, {"clean", true}, {"local_timestamp", experiment_->last_seen_ms()}});
    add_message("file_upload", std::move(payload));
  }

  store::Experiment* experiment_;
  store::OutboundFilter filter_;
  store::TempFolder scratch_;
  store::TempFile messages_;
  ZipWriter zip_;
  Json tags_ = Json::array();
  std::size_t files_ = 0;
};

}  // namespace

std::vector<std::string> write_archive(store::Experiment& experiment, const Path& file,
                                       bool sends_secrets) {
  return ArchiveWriter(experiment, file, sends_secrets).write();
}

}  // namespace waypost::uploader
