// `waypost edit`. store/gc/editing.hpp records the edits, and this file says what each has changed.

#include <fmt/ranges.h>

#include "store/base/text.hpp"
#include "store/gc/editing.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "uploader/ledger/ledger.hpp"

namespace waypost::cli {
namespace {

std::string describe_edit(const store::EditEvent& edit) {
  std::vector<std::string> parts;
  if (edit.name) parts.push_back("named " + store::in_quotes(*edit.name));
  for (const std::string& tag : edit.tags) parts.push_back("tagged " + store::in_quotes(tag));
  for (const std::string& tag : edit.removed_tags)
    parts.push_back("untagged " + store::in_quotes(tag));
  if (edit.note) parts.emplace_back(edit.note->empty() ? "cleared of its note" : "given the note");
  if (edit.project) parts.push_back("moved to the project " + store::in_quotes(*edit.project));
  if (edit.is_archived) parts.emplace_back(*edit.is_archived ? "archived" : "unarchived");
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

int edit(const std::string& store_path, const EditArguments& arguments) {
  store::EditEvent wanted{
      .name = arguments.name,
      .note = arguments.note,
      .project = arguments.project,
      .tags = {arguments.tags.begin(), arguments.tags.end()},
      .removed_tags = {arguments.removed_tags.begin(), arguments.removed_tags.end()}};
  if (arguments.archives || arguments.unarchives) wanted.is_archived = arguments.archives;
  if (wanted == store::EditEvent())
    throw UsageError("say what to change, such as --name or --tag; see `waypost edit --help`");
  try {
    store::check_edit(wanted);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  const store::Store store = existing_store(store_path);
  const std::vector<std::string> keys = select_keys(store, arguments.keys);
  if (wanted.name && keys.size() > 1)
    throw UsageError(concat("--name is for one experiment, and ", keys.size(), " are chosen"));
  const auto apply = [&](const store::Experiment& experiment) {
    const std::string label = store::experiment_label(experiment);
    const std::optional<store::EditEvent> edit = store::prepare_edit(experiment, wanted);
    if (!edit) {
      print_line(label + ": unchanged");
      return;
    }
    if (!arguments.dry_run)
      store::MaintenanceRecord(experiment).write(store::EventKind::edit, edit->encode());
    print_line(concat(label, arguments.dry_run ? ": would be " : ": ", describe_edit(*edit)));
    if (edit->project && !uploader::servers_of(experiment).empty()) {
      print_error(
          concat(label, " stays in its project on a server that has it already, and ",
                 "gets the new one as the value waypost_project; move it on the server's page"));
    }
  };
  return for_each_experiment(store, keys, apply) ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
