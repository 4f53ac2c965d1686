#include "agent/start/run_config.hpp"

#include <atomic>

#include <waypost/error.hpp>

#include "agent/capture/capture_options.hpp"
#include "agent/capture/host.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/secrets/secret_set.hpp"

namespace waypost::agent {
namespace {

using namespace std::chrono_literals;
using store::get_env;

std::string either(const std::string& first, const std::string& second) {
  return first.empty() ? second : first;
}

std::chrono::milliseconds timeout_of(std::optional<std::chrono::milliseconds> given,
                                     const char* name, std::chrono::milliseconds fallback) {
  if (given) return std::min<std::chrono::milliseconds>(*given, std::chrono::years(1));
  return store::seconds_variable(name).value_or(fallback);
}

std::optional<bool> filesystem_override() {
  const std::string kind = get_env("WAYPOST_FILESYSTEM");
  if (kind.empty()) return std::nullopt;
  if (kind == "local" || kind == "network") return kind == "local";
  throw Error(ErrorKind::invalid,
              concat("WAYPOST_FILESYSTEM is ", store::in_quotes(kind), "; use local or network"));
}

/// The constructor calls this, so it may read only the members of `config` that precede `launch`.
LaunchInfo detect_launch_for(const RunConfig& config, const Options& options) {
  const bool has_key =
      !config.key.empty() || (config.channel && config.channel->is_key_an_argument);
  return has_key && config.role == Role::training
             ? detect_shared_launch(options.launcher_variables, options.rank)
             : detect_launch(options.launcher_variables, options.rank);
}

void check_names(const RunConfig& config) {
  if (!config.key.empty()) store::check_key(config.key);
  if (!config.project.empty()) store::check_name("project", config.project);
  if (!config.workspace.empty()) store::check_name("workspace", config.workspace);
  if (!config.name.empty()) store::check_name("experiment name", config.name);
  for (const std::string& tag : config.tags) store::check_name("tag", tag);
  // These two choose the place on the server, so they cannot be masked.
  const std::string places = concat(config.project, "\n", config.workspace);
  const std::string secret = config.api_key.substr(0, config.api_key.find('*'));
  if (secret.size() >= store::secret_bytes_min && places.find(secret) != std::string::npos) {
    throw Error(ErrorKind::invalid,
                "the name of the project or the workspace holds the API key; choose another name");
  }
}

}  // namespace

store::Store store_of_program(const Path& chosen, const store::Settings& settings) {
  const bool is_named = !chosen.empty() || !get_env("WAYPOST_STORE").empty() ||
                        !settings.get("comet", "offline_directory").empty();
  if (is_named || store::is_present(".waypost")) return {chosen, settings};
  return {starting_directory(command_line()) / ".waypost", settings};
}

RunConfig::RunConfig(const Options& options, const store::Settings& settings,
                     std::string wrapper_id)
    : own_wrapper(std::move(wrapper_id)),
      channel(own_wrapper.empty() && options.on_behalf_of.empty() ? find_wrapper_channel()
                                                                  : std::nullopt),
      store(store_of_program(options.store, settings)),
      project(either(options.project, settings.get("comet", "project_name"))),
      workspace(either(options.workspace, settings.get("comet", "workspace"))),
      key(either(options.key, channel && channel->is_key_an_argument
                                  ? ""
                                  : settings.get("comet", "experiment_key"))),
      name(either(options.name, either(settings.get("comet_start", "experiment_name"),
                                       settings.get("comet", "experiment_name")))),
      tags(options.tags.empty() ? settings.list("comet_start", "experiment_tags") : options.tags),
      mode(options.mode
               ? *options.mode
               : store::parse_mode(either(settings.get("comet_start", "mode"), "get_or_create"))),
      role(options.role),
      online(options.online ? *options.online
                            : settings.flag("comet_start", "online").value_or(true)),
      api_key(either(options.api_key == store::placeholder_api_key
                         ? ""
                         : std::string(store::trim(options.api_key)),
                     settings.get("comet", "api_key"))),
      remote(options.remote
                 ? *options.remote
                 : store::parse_flag("WAYPOST_REMOTE", get_env("WAYPOST_REMOTE")).value_or(false)),
      joins(options.joins),
      launched_by(options.launched_by),
      on_behalf_of(options.on_behalf_of),
      amends_end(options.amends_end),
      capture(resolve_capture(options.capture, settings,
                              role == Role::training || !own_wrapper.empty())),
      checkpoints_kept(options.checkpoints_kept),
      disk_timeout(timeout_of(options.disk_timeout, "WAYPOST_DISK_TIMEOUT", 90s)),
      upload_timeout(timeout_of(options.upload_timeout, "WAYPOST_UPLOAD_TIMEOUT", 30s)),
      is_local_filesystem(filesystem_override()),
      journal_bytes(std::max(store::kibibyte,
                             store::parse_number<std::size_t>(get_env("WAYPOST_TEST_JOURNAL_BYTES"))
                                 .value_or(store::journal_bytes_max))),
      launch(detect_launch_for(*this, options)) {
  launch.is_distributed =
      launch.is_distributed || (options.distributed && !launch.identity.empty());
  if (launch.rank < 0 || launch.rank > store::rank_max)
    throw Error(ErrorKind::invalid,
                concat(launch.rank, " is not a rank; give one from 0 to ", store::rank_max));
  check_names(*this);
  // A helper must not rename or tag the experiment because of settings that it inherited.
  if (!on_behalf_of.empty()) {
    name.clear();
    tags.clear();
    return;
  }
  if (!launch.is_rank_known && role == Role::training) {
    throw Error(ErrorKind::invalid,
                "the rank depends on how many ranks each node has; set LOCAL_WORLD_SIZE to that "
                "number, or pass `rank` to start");
  }
  if (!launch.job.start_id.empty()) launch.job.restart = count_restarts(store, launch.job);
  static std::atomic<int> starts = 0;
  if (role == Role::training && own_wrapper.empty()) ordinal = starts++;
  if (const std::optional<ReproContext> asked = ReproContext::from_environment())
    apply_repro(*asked);
  if (mode == Mode::get && key.empty() && !(channel && channel->is_key_an_argument)) {
    throw Error(ErrorKind::invalid,
                "the start mode get needs a key; give one, or use the mode get_or_create");
  }
}

std::string RunConfig::missing_for_upload() const {
  if (server == store::ServerKind::comet) return api_key.empty() ? "API key" : "";
  return get_env("MLFLOW_TRACKING_URI").empty() ? "MLFLOW_TRACKING_URI" : "";
}

void RunConfig::apply_repro(const ReproContext& asked) {
  const std::string own_key = std::exchange(key, asked.key_for(key, ordinal, launch, store));
  if (key != own_key || key == asked.key) mode = Mode::get_or_create;
  if (key == asked.key) repro = asked;
  if (!name.empty()) name = asked.name_for(name);
}

}  // namespace waypost::agent
