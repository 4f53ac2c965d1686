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

}  // namespace

OnlyCopies::OnlyCopies(store::Experiment& experiment) {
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
  // Going from the last checkpoint back, a sent one covers all that it continued from.
  std::set<std::size_t> with_sent_successor;
  for (std::size_t index = checkpoints.size(); index-- > 0;) {
    const store::StoredCheckpoint& one = checkpoints[index];
    const bool is_here = one.is_complete && !one.is_pruned;
    const bool is_sent = is_here && std::ranges::any_of(ledgers, [&](const auto& ledger) {
                           return uploader::is_acknowledged(experiment, one, ledger);
                         });
    const bool is_covered = with_sent_successor.contains(index);
    if (one.parent && ((is_sent && !one.is_diverged) || is_covered))
      with_sent_successor.insert(*one.parent);
    if (!is_here || is_sent) continue;
    const std::string phrase =
        concat("the checkpoint at step ", one.step, " (", store::format_bytes(one.bytes()), ")");
    const bool is_lost = !(is_covered || one.is_diverged) || std::ranges::count(bests, &one) > 0;
    (is_lost ? losses : superseded).push_back(phrase);
    if (is_lost) checkpoint_losses[one.first().folder] = phrase;
  }
}

}  // namespace waypost::query
