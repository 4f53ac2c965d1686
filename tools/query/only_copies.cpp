#include "tools/query/only_copies.hpp"

#include <algorithm>
#include <set>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/plan/upload_plan.hpp"
#include "uploader/servers/servers.hpp"

namespace waypost::query {
namespace {

/// Returns what one server lacks, and how many replaced points it never got. Checkpoints are left
/// out.
std::pair<std::vector<std::string>, std::uint64_t> lacking_on(store::Experiment& experiment,
                                                              const uploader::LedgerState& ledger) {
  const uploader::UploadPlan plan(experiment, ledger, uploader::traits_of(ledger),
                                  {.checkpoints = store::CheckpointChoice::none});
  std::vector<std::string> losses;
  if (!plan.counts().is_empty()) losses.push_back(describe(plan.counts()));
  if (!plan.refused.is_empty())
    losses.push_back(describe(plan.refused) + ", which the server will not take");
  for (const uploader::OutgoingFile& file : plan.chosen_files.all) {
    if (!plan.chosen_files.is_kept(file, ledger)) continue;
    losses.push_back(concat("the file ", store::in_quotes(file.asset.label.name),
                            ", which is kept here for its secret"));
  }
  for (const store::ArtifactRecord& record : plan.artifacts.kept)
    losses.push_back(concat("the artifact ", record.label(), ", which is kept here"));
  return {losses, plan.points.replaced_points};
}

/// Returns a ledger for each server, or an empty one if nothing was ever uploaded.
std::vector<uploader::LedgerState> ledgers_of(store::Experiment& experiment) {
  std::vector<uploader::LedgerState> ledgers;
  for (const std::string& server : uploader::servers_of(experiment))
    ledgers.push_back(uploader::read_ledger(experiment, server));
  if (ledgers.empty()) ledgers.emplace_back();
  return ledgers;
}

bool is_here(const store::StoredCheckpoint& one) { return one.is_complete && !one.is_pruned; }

/// Returns the checkpoints that are here and that a server has too.
std::set<const store::StoredCheckpoint*> sent_among(
    const std::vector<store::StoredCheckpoint>& checkpoints, store::Experiment& experiment,
    const std::vector<uploader::LedgerState>& ledgers, uploader::Proof proof) {
  std::set<const store::StoredCheckpoint*> sent;
  for (const store::StoredCheckpoint& one : checkpoints) {
    const auto has_it = [&](const uploader::LedgerState& ledger) {
      return uploader::is_acknowledged(experiment, one, ledger, proof);
    };
    if (is_here(one) && std::ranges::any_of(ledgers, has_it)) sent.insert(&one);
  }
  return sent;
}

/// Returns, for each checkpoint, whether one that `counts` has continued from it.
template <typename Test>
std::vector<bool> have_successor(const std::vector<store::StoredCheckpoint>& checkpoints,
                                 const Test& counts) {
  std::vector<bool> found(checkpoints.size());
  for (std::size_t index = checkpoints.size(); index-- > 0;) {
    const store::StoredCheckpoint& one = checkpoints[index];
    if (one.parent && (found[index] || counts(one))) found[*one.parent] = true;
  }
  return found;
}

}  // namespace

OnlyCopies::OnlyCopies(store::Experiment& experiment, uploader::Proof proof) {
  if (experiment.is_disabled()) return;
  const std::vector<uploader::LedgerState> ledgers = ledgers_of(experiment);
  std::uint64_t replaced_points = 0;
  for (const uploader::LedgerState& ledger : ledgers) {
    const auto lacking = lacking_on(experiment, ledger);
    if (&ledger == ledgers.data() || lacking.first.size() < losses.size())
      std::tie(losses, replaced_points) = lacking;
  }
  if (replaced_points > 0) {
    const bool has_other_run =
        std::ranges::any_of(experiment.attempts(), &store::Attempt::is_superseded);
    (has_other_run ? losses : superseded)
        .push_back(store::pluralize(replaced_points, "point") + " of an earlier launch");
  }
  if (!experiment.problems().empty()) losses.emplace_back("whatever its damaged records held");

  const std::vector<store::StoredCheckpoint> checkpoints = store::list_checkpoints(experiment);
  const std::vector<const store::StoredCheckpoint*> bests = store::best_checkpoints(checkpoints);
  const auto sent = sent_among(checkpoints, experiment, ledgers, proof);
  // A sent checkpoint covers all that it continued from, but a diverged one covers no sound one.
  const std::vector<bool> by_any =
      have_successor(checkpoints, [&](const auto& one) { return sent.contains(&one); });
  const std::vector<bool> by_sound = have_successor(
      checkpoints, [&](const auto& one) { return sent.contains(&one) && !one.is_diverged; });
  for (std::size_t index = checkpoints.size(); index-- > 0;) {
    const store::StoredCheckpoint& one = checkpoints[index];
    if (!is_here(one) || sent.contains(&one)) continue;
    const std::string phrase =
        concat("the checkpoint at step ", one.step, " (", store::format_bytes(one.bytes()), ")");
    const bool is_covered = (one.is_diverged ? by_any : by_sound)[index];
    const bool is_lost = !is_covered || std::ranges::count(bests, &one) > 0;
    (is_lost ? losses : superseded).push_back(phrase);
    if (is_lost) checkpoint_losses[one.first().folder] = phrase;
  }
}

std::vector<store::FileDigest> verified_files(store::Experiment& experiment) {
  const std::vector<uploader::LedgerState> ledgers = ledgers_of(experiment);
  const uploader::OutgoingFiles files(experiment, {},
                                      {.checkpoints = store::CheckpointChoice::none});
  std::map<std::string, store::FileDigest> verified;
  std::set<std::string> needed;
  for (const uploader::OutgoingFile& file : files.all) {
    if (!file.content) continue;
    const bool may_go = !file.asset.label.is_masked() &&
                        std::ranges::any_of(ledgers, [&](const uploader::LedgerState& ledger) {
                          return uploader::is_on_server(file, ledger, uploader::Proof::verified);
                        });
    if (may_go) verified[file.digest.hash] = file.digest;
    if (!may_go) needed.insert(file.digest.hash);
  }
  std::vector<store::FileDigest> found;
  for (const auto& [hash, digest] : verified) {
    if (!needed.contains(hash) && store::is_present(experiment.folder() / stored_path_of(digest)))
      found.push_back(digest);
  }
  return found;
}

}  // namespace waypost::query
