// `waypost repro`: prints a shell command that runs an experiment again, and says on stderr what
// has changed since. It never runs that command. recorded_launch.hpp reads how the experiment was
// started, command.hpp writes the command, and changes.hpp compares then with now.
#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/read/checkpoints.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/repro/changes.hpp"
#include "tools/cli/repro/command.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

/// Returns the step of the newest intact checkpoint at or before `latest`. Throws `not_found`.
std::int64_t step_to_start_from(const store::Experiment& experiment, std::int64_t latest) {
  const std::optional<store::StoredCheckpoint> found =
      store::intact_checkpoint_up_to(experiment, latest, print_error);
  if (found) return found->step;
  std::string steps;
  for (const store::StoredCheckpoint& one :
       store::chosen_checkpoints(experiment, store::CheckpointChoice::all))
    steps += concat(steps.empty() ? " (it has those of the steps " : ", ", one.step);
  throw Error(
      ErrorKind::not_found,
      concat("the experiment has no intact checkpoint at or before step ", latest, steps,
             steps.empty() ? "" : ")", "; leave out --from-step to start from the beginning"));
}

}  // namespace

int repro(const std::string& store_path, const ReproArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::Experiment experiment(find_folder(store, arguments.key));
  const RecordedLaunch launch(experiment);
  const Json ordinal = launch.field("launch", "ordinal");
  Rerun rerun{.store = store.root(),
              .directory = launch.text("start", "directory"),
              .context = {.key = arguments.resumes ? experiment.key() : store::random_hex(32),
                          .parent = experiment.key(),
                          .made_ms = store::now_ms(),
                          .ordinal = ordinal.is_number_integer() ? ordinal.get<int>() : 0},
              .export_command =
                  concat("waypost export ", experiment.key(), " ", store.option(), " --file ")};
  std::optional<std::int64_t>& step = rerun.context.step;
  if (arguments.from_step) step = step_to_start_from(experiment, *arguments.from_step);
  std::vector<std::string> notes;
  if (std::error_code absent; !is_directory(rerun.directory, absent)) {
    notes.push_back(concat(rerun.directory.empty()
                               ? "its directory was not recorded"
                               : concat("it ran in ", rerun.directory, ", which is not here"),
                           ", so the command runs in this one"));
    rerun.directory = std::filesystem::current_path();
  }
  const ShellCommand command = command_for(launch, rerun);
  const std::vector<std::string> changes =
      changes_since(launch, rerun.directory, rerun.export_command);
  std::ranges::copy(changes, std::back_inserter(notes));
  std::ranges::copy(command.notes, std::back_inserter(notes));
  if (notes.empty()) notes.emplace_back("nothing that it recorded of its environment differs here");
  if (rerun.context.ordinal > 0)
    notes.emplace_back("its program started other runs before it, and starts those again too");
  if (launch.had_other_settings && !arguments.resumes)
    notes.emplace_back(
        "an earlier launch had other arguments or settings; these are the last one's, so early "
        "steps may differ");
  if (step)
    notes.push_back(concat("it starts from the checkpoint at step ", *step,
                           launch.is_of_trainer() ? "" : ", if the program asks Waypost for one"));
  if (!arguments.resumes) notes.push_back("the new key is " + rerun.context.key);
  for (const std::string& note : notes) print_error(note);
  print(command.text + "\n");
  return report_problems(experiment);
}

}  // namespace waypost::cli
