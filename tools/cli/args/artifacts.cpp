// The options and help of `waypost artifact` and its subcommands. Their work is done in
// tools/cli/recording/artifact.cpp.

#include "tools/cli/args/command_line.hpp"
#include "tools/cli/recording/artifact.hpp"

namespace waypost::cli {
namespace {

constexpr const char* reference_help =
    "A version, as `NAME`, `NAME:ALIAS`, `NAME:DIGEST` or a digest. A name alone means "
    "`NAME:latest`.";

void add_options_of_add(CLI::App& command, ArtifactArguments& given) {
  CLI::Option* const path = add_text(command, "path", "PATH", given.path, "A file or a folder.");
  add_text(command, "--name", "NAME", given.name, "The artifact's name.")->required();
  CLI::Option* const from =
      add_text(
          command, "--from", "KEY", given.checkpoint.key,
          "Register this experiment's last checkpoint as a model, without its optimizer's state.")
          ->excludes(path);
  CLI::Option* const best =
      command.add_flag("--best", given.checkpoint.is_best, "Take its best checkpoint.")
          ->needs(from);
  add_integer(command, "--step", given.checkpoint.step, "Take its checkpoint of this step.")
      ->needs(from)
      ->excludes(best);
  add_text(command, "--type", "TYPE", given.type,
           "What it is. The default is the type that the name has had, else `dataset`, and `model` "
           "for a checkpoint.");
  add_repeatable(command, "--alias", "ALIAS", given.aliases, "Make this alias mean the version.");
  add_text(command, "--metadata", "JSON", given.metadata, "A JSON object to keep with it.");
  add_text(command, "--project", "NAME", given.project,
           "The project of the experiment `artifact NAME`, which holds what is added by its path.")
      ->excludes(from);
  command
      .add_flag("--reference", given.is_reference,
                "Record the path and the hashes, and copy nothing.")
      ->excludes(from);
}

}  // namespace

void add_artifact_commands(CommandLine& line) {
  auto& given = line.keep<ArtifactArguments>();
  CLI::App& group = line.add_command(
      "artifact", "Keep versions of datasets and models, and see which run made or used which.",
      "waypost artifact add data/clean --name corpus --alias clean\n  waypost artifact lineage "
      "corpus:clean",
      []() -> int { throw UsageError("say what to do; see `waypost artifact --help`"); });
  const auto add = [&](const char* name, const char* description, const char* example,
                       int (*action)(const std::string&, const ArtifactArguments&)) -> CLI::App& {
    CLI::App& command = line.add_command(
        name, description, example, [&line, &given, action] { return action(line.store(), given); },
        &group);
    command.add_flag("--json", given.as_json, "Print JSON.");
    return command;
  };
  const auto with_reference = [&](CLI::App& command) -> CLI::App& {
    add_text(command, "reference", "REF", given.reference, reference_help)->required();
    return command;
  };
  add_options_of_add(add("add", "Add a version from a file, a folder or a checkpoint.",
                         "waypost artifact add data/clean --name corpus\n  waypost artifact add "
                         "--from my-run --best --name tagger",
                         add_artifact),
                     given);
  CLI::App& list =
      add("ls", "List the versions.", "waypost artifact ls --type model", list_artifacts);
  add_text(list, "name", "NAME", given.name, "Only those of this name, which may have wildcards.");
  add_text(list, "--type", "TYPE", given.type, "Only those of this type.");
  with_reference(add("show", "Show a version, and check that its files are unchanged.",
                     "waypost artifact show corpus:clean", show_artifact));
  add_text(with_reference(add("get", "Copy a version into a folder.",
                              "waypost artifact get tagger -o model", get_artifact)),
           "-o,--output", "FOLDER", given.output, "A folder that is new or empty.")
      ->required();
  add_text(with_reference(add("alias", "Make aliases mean a version.",
                              "waypost artifact alias tagger:latest production", alias_artifact)),
           "aliases", "ALIAS", given.aliases, "The aliases.")
      ->required();
  with_reference(add("lineage", "Show which data and code made a version, and which runs used it.",
                     "waypost artifact lineage tagger:production", show_lineage));
}

}  // namespace waypost::cli
