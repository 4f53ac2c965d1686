#include "tools/query/upload_status.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/plan/upload_plan.hpp"

namespace waypost::query {
namespace {

using Stage = UploadStatus::Stage;

std::string describe_status(const UploadStatus& status) {
  if (status.stage == Stage::unknown) return "unknown; `waypost upload --dry-run` says why";
  if (status.stage == Stage::none) return "nothing has been uploaded";
  const std::string repeats = status.possible_repeats == 0
                                  ? ""
                                  : concat("; ", store::pluralize(status.possible_repeats, "point"),
                                           " may be on ", name_of(status.server), " twice");
  return (status.stage == Stage::all
              ? concat(name_of(status.server), " has acknowledged all that is due")
              : "not yet uploaded: " + describe(status.unsent)) +
         repeats +
         (status.has_other_run ? "; an earlier run under this key is set aside, and is not due"
                               : "") +
         (status.refused.is_empty()
              ? ""
              : "; kept here, since the server will not take it: " + describe(status.refused)) +
         (status.kept_files == 0
              ? ""
              : "; kept here for a secret: " + store::pluralize(status.kept_files, "file"));
}

uploader::LedgerState read_ledger_of(const store::Experiment& experiment, const Server& server) {
  const std::vector<std::string> known = server.candidates(experiment);
  return known.empty() ? uploader::LedgerState() : uploader::read_ledger(experiment, known.front());
}

}  // namespace

std::string_view name_of(Stage stage) {
  constexpr std::array<std::string_view, 4> words{"none", "part", "all", "unknown"};
  return words.at(static_cast<std::size_t>(stage));
}

Server Server::configured() {
  try {
    return {LedgerChoice::configured()};
  } catch (const Error&) {
    // Another server's ledger must not vouch for the one that the user meant to choose.
    return {{.kind = {}, .id = {}, .is_exact = !store::get_env("WAYPOST_DESTINATION").empty()}};
  }
}

uploader::LedgerState ledger_of(const store::Experiment& experiment, const Server& server) {
  try {
    return read_ledger_of(experiment, server);
  } catch (const Error&) {
    return {};
  }
}

UploadStatus upload_status_of(store::Experiment& experiment, std::uint64_t points,
                              const Server& server) {
  try {
    const uploader::LedgerState ledger = read_ledger_of(experiment, server);
    if (ledger.is_empty()) return {.unsent = {.points = points}};
    const uploader::UploadPlan plan(experiment, ledger, uploader::traits_of(ledger), {});
    const uploader::UploadCounts unsent = plan.counts();
    const bool is_sound = experiment.problems().empty() && plan.chosen_files.problems.empty();
    const Stage without_unsent = is_sound ? Stage::all : Stage::unknown;
    return {.stage = unsent.is_empty() ? without_unsent : Stage::part,
            .unsent = unsent,
            .possible_repeats =
                static_cast<std::uint64_t>(ledger.number(uploader::ledger_key::repeated_points)),
            .has_other_run = !experiment.history().restarts.empty(),
            .kept_files = static_cast<std::uint64_t>(
                std::ranges::count_if(plan.chosen_files.all,
                                      [&](const uploader::OutgoingFile& file) {
                                        return plan.chosen_files.is_kept(file, ledger);
                                      })),
            .refused = plan.refused,
            .server = uploader::kind_of(ledger)};
  } catch (const Error&) {
    return {.stage = Stage::unknown};
  }
}

std::string unsent_in_brief(const UploadStatus& status) {
  const uploader::UploadCounts& unsent = status.unsent;
  if (status.stage == Stage::none) return "all";
  if (status.stage != Stage::part) return status.stage == Stage::all ? "nothing" : "unknown";
  if (unsent.points > 0) return store::pluralize(unsent.points, "point");
  if (unsent.files > 0) return store::pluralize(unsent.files, "file");
  return unsent.output > 0 ? "output" : store::pluralize(unsent.details, "detail");
}

Json to_json(const UploadStatus& status) {
  return {{"acknowledged", name_of(status.stage)}, {"unsent", unsent_in_brief(status)},
          {"unsent_points", status.unsent.points}, {"possible_repeats", status.possible_repeats},
          {"kept_files", status.kept_files},       {"text", describe_status(status)}};
}

}  // namespace waypost::query
