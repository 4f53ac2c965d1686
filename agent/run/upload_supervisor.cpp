#include "agent/run/upload_supervisor.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::agent {

using store::concat;

UploadSupervisor::UploadSupervisor(const RunConfig& request, const AttemptPlacement& placement,
                                   UserNotifier messages)
    : request_(&request),
      key_(placement.key),
      is_leader_(placement.is_leader),
      messages_(std::move(messages)) {
  if (request.uploads() && is_leader_) start_uploader();
}

std::string UploadSupervisor::command_for_later() const {
  return concat("waypost upload ", key_, " ", request_->store.option());
}

void UploadSupervisor::start_uploader() {
  try {
    uploader_ = std::make_unique<UploaderProcess>(
        std::vector<std::string>{"--beside-run", "--store", request_->store.root(), key_},
        request_->api_key);
  } catch (const Error& error) {
    messages_.warn(concat(error.what(), "; the run is stored, but not uploaded as it goes"));
  }
}

void UploadSupervisor::finish(bool is_stored_whole) {
  // The leader's uploader has left if other ranks outlived it, so the last of them sends the rest.
  if (request_->uploads() && !is_leader_ && is_stored_whole &&
      store::Experiment(request_->store.folder_of(key_)).state() != State::running) {
    start_uploader();
  }
  if (!uploader_) {
    const bool lacks_key = request_->online && request_->api_key.empty();
    if (is_leader_ && is_stored_whole) {
      messages_.note(concat("saved", lacks_key ? ", and there is no API key" : " offline",
                            "; to upload later: ", command_for_later()));
    }
    return;
  }
  const UploaderProcess::Result result = uploader_->finish(request_->upload_timeout);
  for (const std::string& line : result.lines) messages_.warn(line);
  if (result.lines.empty()) {
    messages_.warn("the uploader stopped without a report; to upload: " + command_for_later());
  }
}

}  // namespace waypost::agent
