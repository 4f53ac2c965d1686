#include "uploader/mlflow/names.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/series_names.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

using store::Regex;

/// MLflow takes 250 characters, and its file store 255 bytes.
constexpr std::size_t key_bytes_max = 240;

// What makes a name unusable: MLflow refuses it, or Waypost's own names could equal it.
constinit const Regex unusable_key = R"((*UTF)[^\p{L}\p{N}_.\- /:]|::|\A(?:mlflow|waypost)\.)";
constinit const Regex unusable_metric = R"((*UTF)[^\p{L}\p{N}_.\- /:]|::|\A(?:system|rank\d+)/)";
constinit const Regex unusable_context = R"((*UTF)[^\p{L}\p{N}_.\- ])";
constinit const Regex unusable_file =
    R"([\x00-\x1f\x7f#%?;\\]|\A(?:console|waypost)(?:/|\z)|[^/]{200})";
constinit const Regex unusable_image_key = R"([\x00-\x1f\x7f#%?;\\+~]|.{120})";
constinit const Regex abnormal_path = R"((?:\A|/)\.{0,2}(?:/|\z)|\A\.\.)";
constinit const Regex plain_character = R"((*UTF)\A[\p{L}\p{N}_.\- ]\z)";
constinit const Regex short_extension = R"((?<=[^/])\.[[:alnum:]]{1,16}\z)";

/// A name that was put together here, such as `val::loss`, may equal one that was logged as it is.
enum class NameOrigin : std::uint8_t { logged, derived };

/// Returns one short part of a path, which MLflow takes anywhere.
std::string respelled(const std::string& name, NameOrigin origin = NameOrigin::logged) {
  std::string plain;
  store::for_each_character(name, [&](std::string_view character) {
    const bool stays = store::is_utf8(character) && plain_character.find(character) &&
                       !(plain.empty() && character == ".");
    if (plain.size() < 100) plain += stays ? character : "_";
  });
  return concat(plain, "-",
                store::content_hash(name).substr(origin == NameOrigin::logged ? 0 : 8, 8));
}

bool is_usable(const std::string& name, const Regex& unusable) {
  return store::is_utf8(name) && !unusable.find(name) && !abnormal_path.find(name);
}

std::string usable(const std::string& name, const Regex& unusable) {
  return name.size() <= key_bytes_max && is_usable(name, unusable) ? name : respelled(name);
}

struct SystemName {
  std::string_view logged;
  std::string_view shown;
  double unit = 1;
};

/// The measurements that MLflow's own client takes too. A GPU's are without their prefixes.
constexpr std::array<SystemName, 9> system_names{{
    {"sys.cpu.percent.avg", "cpu_utilization_percentage"},
    {"sys.ram.used", "system_memory_usage_megabytes", 1e6},
    {"sys.ram.percent.used", "system_memory_usage_percentage"},
    {"sys.disk.root.used", "disk_usage_megabytes", 1e6},
    {"sys.disk.root.percent.used", "disk_usage_percentage"},
    {"gpu_utilization", "utilization_percentage"},
    {"used_memory", "memory_usage_megabytes", 1e6},
    {"percent.used_memory", "memory_usage_percentage"},
    {"power_usage", "power_usage_watts", 1e3},
}};
constinit const Regex gpu_prefix = R"(\Asys\.gpu\.(\d{1,4})\.(?!sys\.))";

std::string folder_for(const OutgoingFile& file) {
  const store::FileAttributes& label = file.asset.label;
  if (!label.model.empty()) return concat("models/", usable(label.model, unusable_file), "/");
  if (label.type == store::text_sample_type) return "texts/";
  return label.type == store::source_code_type ? "code/" : "";
}

}  // namespace

std::string mlflow_key(const std::string& name) { return usable(name, unusable_key); }

MlflowMetric::MlflowMetric(const store::SeriesKey& series)
    : name(usable(series.name, unusable_metric)),
      is_respelled(name != series.name),
      is_system(store::is_system_metric(series) && series.context.empty()) {
  const store::RegexMatch gpu = gpu_prefix.find(series.name);
  const auto* const known =
      std::ranges::find(system_names, gpu ? gpu.rest() : series.name, &SystemName::logged);
  if (is_system && known != system_names.end()) {
    name = concat(gpu ? concat("gpu_", gpu[1], "_") : "", known->shown);
    unit = known->unit;
  }
  if (!series.context.empty()) {
    const std::string context = usable(series.context, unusable_context);
    is_respelled = is_respelled || context != series.context;
    name = concat(context, "::", name);
  }
  if (series.rank != 0) name = store::with_rank(name, series.rank);
  if (is_system) name = "system/" + name;
  if (name.size() <= key_bytes_max) return;
  name = respelled(name, NameOrigin::derived);
  is_respelled = true;
}

store::Point MlflowMetric::convert(store::Point point, const store::Experiment& experiment) const {
  if (!point.has(store::is_text)) point.value /= unit;
  if (point.has(store::has_step)) return point;
  point.flags |= store::has_step;
  // MLflow draws no line through points that are all at step 0.
  if (is_system) point.step = (point.time_ms - experiment.creation().created_ms) / 1000;
  if (std::abs(point.epoch) < 0x1p63 && point.has(store::has_epoch))
    point.step = static_cast<std::int64_t>(point.epoch);
  return point;
}

std::string checkpoint_id_of(const OutgoingFile& file) {
  return text_field(field_of(file.asset.label.metadata, "waypost"), "checkpoint");
}

ArtifactPath::ArtifactPath(const OutgoingFile& file) {
  const store::FileAttributes& label = file.asset.label;
  std::string name = label.name;
  std::string ending = label.type == store::text_sample_type ? ".txt" : "";
  if (!label.extension.empty())
    ending = (label.extension.starts_with('.') ? "" : ".") + label.extension;
  if (!name.ends_with(ending)) name += ending;
  // A checkpoint's names begin with its folder.
  if (!file.checkpoint.empty()) name.erase(0, name.find('/') + 1);
  if (!file.uri.empty()) name += ".link.txt";
  const store::RegexMatch match = short_extension.find(name);
  const std::string extension(match ? match[0] : "");
  const std::string id = store::content_hash(label.id).substr(0, 8);
  if (label.type == image_type && label.step && file.event && file.uri.empty()) {
    std::string key =
        is_usable(label.name, unusable_image_key) ? label.name : respelled(label.name);
    is_respelled = key != label.name;
    std::ranges::replace(key, '/', '~');
    const std::string stem =
        concat("images/", key, "+step+", *label.step, "+timestamp+", file.event->time_ms, "+", id);
    usual = unique = stem + (extension.empty() ? ".png" : extension);
    preview = stem + "+compressed.webp";
    return;
  }
  is_respelled = !is_usable(file.checkpoint.empty() ? name : "step/" + name, unusable_file);
  std::string stem = name.substr(0, name.size() - extension.size());
  if (is_respelled) stem = respelled(stem);
  if (!file.checkpoint.empty()) {
    const std::string folder = concat("checkpoints/step-", label.step.value_or(0));
    checkpoint_folder = folder + "/";
    usual = checkpoint_folder + stem + extension;
    unique_folder = concat(folder, ".attempt-", store::leading_number(file.checkpoint), ".",
                           checkpoint_id_of(file).substr(0, 8), "/");
    unique = unique_folder + stem + extension;
    return;
  }
  stem = folder_for(file) + stem;
  unique = concat(stem, label.step ? concat(".step-", *label.step) : "", ".", id, extension);
  usual = label.type == store::text_sample_type ? unique : stem + extension;
}

std::string PathSet::place_for(const std::string& name) const {
  const auto after = names_.lower_bound(name + "/");
  bool is_blocked = after != names_.end() && after->starts_with(name + "/");
  for (std::size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
    is_blocked = is_blocked || names_.contains(name.substr(0, end));
  // What was in the way may have been on its way to the server, and never have arrived.
  const std::string flat = respelled(name, NameOrigin::derived);
  return !names_.contains(name) && (is_blocked || names_.contains(flat)) ? flat : name;
}

}  // namespace waypost::uploader
