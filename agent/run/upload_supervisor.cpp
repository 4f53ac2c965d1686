#include "agent/run/upload_supervisor.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

/// A sample of the ranks usually shows one that still runs, which saves reading all of them.
bool is_running(const Path& folder) {
  store::Experiment experiment(folder, store::RankSample());
  if (experiment.state() != State::running) experiment.read_last_launch();
  return experiment.state() == State::running;
}

}  // namespace

UploadSupervisor::UploadSupervisor(const RunConfig& config, const AttemptPlacement& placement,
                                   UserNotifier notifier)
    : config_(&config),
      key_(placement.key),
      is_leader_(placement.is_leader),
      notifier_(std::move(notifier)) {
  if (config.uploads() && is_leader_) start_uploader();
}

void UploadSupervisor::start_uploader() {
  try {
    uploader_ = std::make_unique<UploaderProcess>(
        std::vector<std::string>{"--beside-run", "--store", config_->store.root(), key_},
        config_->api_key);
  } catch (const Error& error) {
    notifier_.warn(concat(error.what(), "; the run is stored, but not uploaded as it goes"));
  }
}

void UploadSupervisor::finish(bool is_stored_whole) {
  // If other ranks outlive the leader, its uploader has gone, so the last of them sends the rest.
  if (config_->uploads() && !is_leader_ && is_stored_whole &&
      !is_running(config_->store.folder_of(key_))) {
    start_uploader();
  }
  const char* const to = config_->server == store::ServerKind::mlflow ? " --to mlflow " : " ";
  const std::string command = concat("waypost upload ", key_, to, config_->store.option());
  if (!uploader_) {
    const std::string missing = config_->online ? config_->missing_for_upload() : "";
    if (is_leader_ && is_stored_whole) {
      notifier_.inform(concat("saved",
                              missing.empty() ? " offline" : ", and there is no " + missing,
                              "; to upload later: ", command));
    }
    return;
  }
  const UploaderProcess::Result result = uploader_->finish(config_->upload_timeout);
  for (const std::string& line : result.lines) {
    // The uploader cannot know that the signal was this process's own.
    notifier_.warn(result.timed_out && line == "stopped by a signal"
                       ? "the time for the upload ran out; WAYPOST_UPLOAD_TIMEOUT allows more"
                       : line);
  }
  if (result.lines.empty()) {
    notifier_.warn("the uploader stopped without a report; to upload: " + command);
  }
}

}  // namespace waypost::agent
