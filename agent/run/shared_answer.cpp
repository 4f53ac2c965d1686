#include "agent/run/shared_answer.hpp"

#include <algorithm>
#include <thread>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::agent {
namespace {

constexpr std::string_view worker_document = "worker.json";
/// It has the field `answer`, unless the work failed.
constexpr std::string_view answer_document = "answer.json";

/// Returns the number of an attempt's last record, or nothing once it has terminated.
std::optional<std::uint64_t> progress_of(const Path& experiment, const std::string& attempt) {
  const store::Experiment sample(experiment, store::RankSample{.attempt = attempt});
  const store::Attempt* const found = sample.history().find_attempt(attempt);
  if (found == nullptr || found->is_terminated) return std::nullopt;
  return found->records.last();
}

/// Returns nothing if the worker has failed, died or fallen silent.
std::optional<Json> wait_for_answer(const Path& slot, const Json& worker, const Path& experiment,
                                    const std::function<void()>& while_waiting) {
  using Clock = std::chrono::steady_clock;
  // A live attempt writes a record at least twice in this time.
  constexpr auto check_interval = 2 * store::heartbeat_interval;
  // A thousand ranks may be polling one server.
  constexpr std::chrono::milliseconds pause_max(2000);
  const store::ProcessIdentity process = store::process_from_json(worker.at("process"));
  const Clock::time_point began = Clock::now();
  Clock::time_point next_check = began + check_interval;
  std::optional<std::uint64_t> progress;
  // A listing is used because NFS remembers that a name was absent.
  for (std::vector<std::string> names = store::list_folder(slot);
       std::ranges::count(names, answer_document) == 0; names = store::list_folder(slot)) {
    if (names.empty() || store::liveness_of(process) == store::Liveness::gone) return std::nullopt;
    if (Clock::now() >= next_check) {
      const auto before = std::exchange(progress, progress_of(experiment, worker.at("attempt")));
      if (!progress || progress == before) return std::nullopt;
      next_check = Clock::now() + check_interval;
    }
    while_waiting();
    std::this_thread::sleep_for(std::clamp<Clock::duration>(
        (Clock::now() - began) / 4, std::chrono::milliseconds(5), pause_max));
  }
  Json document = store::read_owner(slot, answer_document);
  if (!document.contains("answer")) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(document.at("answer")));
}

void publish_answer(const Path& slot, const Json& document) {
  const std::string bytes = store::encode_document(document);
  try {
    store::write_atomically(slot / answer_document, bytes, slot / store::temporary_name("answer"));
  } catch (const Error&) {
    // The disk may be full. Without the claim, the others stop waiting.
    store::try_remove_tree(slot);
  }
}

}  // namespace

Json shared_answer(const store::Store& store, const AttemptPlacement& self, const Json& question,
                   const std::function<Json()>& work, const std::function<void()>& while_waiting) {
  const Path slot = store.root() / store::joins_folder / store::content_hash(store::dump(question));
  bool is_worker = false;
  try {
    const Json worker{{"attempt", self.attempt}, {"process", to_json(self.start.process)}};
    store::make_folders(slot.parent_path());
    const store::Claim claim =
        store::is_present(slot)
            ? store::Claim{.won = false, .owner = store::read_owner(slot, worker_document)}
            : store::claim_folder(slot, worker_document, worker);
    is_worker = claim.won;
    if (!is_worker) {
      if (std::optional<Json> answer =
              wait_for_answer(slot, claim.owner, store.folder_of(self.key), while_waiting))
        return std::move(*answer);
    }
  } catch (const Error&) {
    is_worker = false;  // This rank does the work alone.
  }
  if (!is_worker) return work();
  try {
    Json answer = work();
    publish_answer(slot, {{"answer", answer}});
    return answer;
  } catch (...) {
    publish_answer(slot, Json::object());
    throw;
  }
}

}  // namespace waypost::agent
