#include "trainer/program/dry_run.hpp"

#include <algorithm>
#include <span>

#include "trainer/base/messages.hpp"
#include "trainer/loop/loading_plan.hpp"

namespace waypost::trainer {
namespace {

std::string counted(std::int64_t count, std::string_view noun) {
  return store::pluralize(static_cast<std::uint64_t>(count), noun);
}

/// The middle of a long text is left out, since mistakes show at the ends.
std::string text_of(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  constexpr std::size_t at_each_end = 100;
  if (tokens.size() > 3 * at_each_end) {
    return concat(text_of(tokens.first(at_each_end), tokenizer), " [... ",
                  store::pluralize(tokens.size() - (2 * at_each_end), "token"), " ...] ",
                  text_of(tokens.last(at_each_end), tokenizer));
  }
  std::string bytes;
  for (const Token token : tokens) bytes += tokenizer.token_bytes(token);
  std::string text;
  for_each_character(bytes, [&](std::string_view character) {
    const bool is_layout = character == "\n" || character == "\t";
    text += is_layout ? std::string(character) : store::escape_controls(character);
  });
  return text;
}

std::string with_loss_mask(const TokenExample& example, const Tokenizer& tokenizer) {
  std::string text;
  const std::vector<char>& mask = example.is_learned;
  for (auto first = mask.begin(); first != mask.end();) {
    const bool is_learned = *first != 0;
    const auto end = std::find(first, mask.end(), is_learned ? 0 : 1);
    const std::string part = text_of({example.tokens.begin() + (first - mask.begin()),
                                      example.tokens.begin() + (end - mask.begin())},
                                     tokenizer);
    text += is_learned ? concat("⟦", part, "⟧") : part;
    first = end;
  }
  return text;
}

std::string describe_rows(const TokenRows& rows, const RowCounts& counts) {
  return concat(counted(counts.examples, "example"),
                rows.is_packed() ? " packed into " + counted(rows.size(), "row") : "", ", with ",
                counted(counts.tokens, "token"), ", of which the loss counts ",
                counted(counts.learned, "token"));
}

LoadingPlan loading_plan_of(const DryRun& run) {
  const TrainingArguments& arguments = run.config->arguments;
  return {.batch_size = arguments.batch_size,
          .accumulation = arguments.accumulation,
          .ranks = run.ranks,
          .drops_last = arguments.drop_last};
}

std::int64_t last_step_of(const DryRun& run) {
  const TrainingArguments& arguments = run.config->arguments;
  const LoadingPlan plan = loading_plan_of(run);
  plan.require_one_step(run.training->size());
  const TrainingState start = run.resumed.value_or(TrainingState());
  return arguments.steps.value_or(
      start.step + plan.steps_left(start.position, run.training->size(), arguments.epochs));
}

std::string describe_steps(const DryRun& run) {
  const LoadingPlan plan = loading_plan_of(run);
  return concat(
      counted(last_step_of(run), "step"), " on ", counted(run.ranks, "rank"), ", at ",
      counted(plan.steps_left({}, run.training->size(), 1), "step"), " an epoch and ",
      counted(plan.examples_per_step(), "row"), " a step",
      run.resumed ? concat("; the key has a checkpoint at step ", run.resumed->step) : "");
}

bool saves_before_the_end(const DryRun& run) {
  const TrainingArguments& arguments = run.config->arguments;
  const auto comes = [&](std::int64_t every) { return every > 0 && every < last_step_of(run); };
  return comes(arguments.checkpoint.every) ||
         (arguments.checkpoint.best && run.held_out != nullptr && comes(arguments.eval.every));
}

std::string describe_parts(const MemoryEstimate& bytes) {
  using store::format_bytes;
  return concat("\n          weights ", format_bytes(bytes.weights), ", activations ",
                format_bytes(bytes.activations), ", gradients and optimizer ",
                format_bytes(bytes.training), ", program ", format_bytes(bytes.program));
}

std::string describe_cpu_memory(const DryRun& run) {
  MemoryPlan plan = run.memory;
  plan.saves_before_the_end = saves_before_the_end(run);
  const MemoryEstimate bytes = estimate_memory(*run.model, plan);
  return concat("about ", store::format_bytes(bytes.total()), " for each rank on a CPU",
                plan.has_activation_checkpointing ? ", with activation checkpointing" : "",
                describe_parts(bytes));
}

/// Unless the user has chosen, the card's size will decide on activation checkpointing.
std::string describe_gpu_memory(const DryRun& run) {
  const std::optional<bool> chosen = run.config->model.activation_checkpointing;
  MemoryPlan plan = run.memory;
  plan.is_on_gpu = true;
  plan.has_activation_checkpointing = chosen.value_or(false);
  const MemoryEstimate bytes = estimate_memory(*run.model, plan);
  std::string text = concat("about ", store::format_bytes(bytes.total()), " on each GPU");
  plan.has_activation_checkpointing = true;
  if (!chosen)
    text += concat(", or ", store::format_bytes(estimate_memory(*run.model, plan).total()));
  if (chosen == true) text += ",";
  return concat(text, chosen == false ? "" : " with activation checkpointing",
                describe_parts(bytes), "\n          on the host, ",
                store::format_bytes(bytes.weights), " for each rank at the start, and ",
                store::format_bytes(bytes.checkpoint), " in all for a checkpoint");
}

std::string describe_memory(const DryRun& run) {
  const TrainingArguments& arguments = run.config->arguments;
  std::string text;
  if (!arguments.device.starts_with("cuda"))
    text += concat("\nmemory    ", describe_cpu_memory(run));
  if (arguments.device != "cpu") text += concat("\nmemory    ", describe_gpu_memory(run));
  return text + (arguments.optimize ? "" : "\n          optimize=false needs more than that");
}

}  // namespace

std::string describe_dry_run(const DryRun& run) {
  const RowCounts training = run.training->count();
  const RowCounts held_out = run.held_out == nullptr ? RowCounts() : run.held_out->count();
  const std::int64_t batch_size = std::min(run.config->arguments.batch_size, run.training->size());
  const bool is_much_padding = !run.training->is_packed() && batch_size > 1 &&
                               2 * training.tokens < training.longest * training.examples;
  return concat(
      "The first example, in which the loss counts what stands between ⟦ and ⟧:\n\n",
      with_loss_mask(run.training->row(0).front(), *run.tokenizer), "\n\ntraining  ",
      describe_rows(*run.training, training), "\nheld out  ",
      run.held_out == nullptr ? "nothing" : describe_rows(*run.held_out, held_out), "\nbatch     ",
      counted(batch_size, "row"), " of up to ", counted(training.longest, "token"),
      is_much_padding ? "; most rows are far shorter, so data.pack=true would save padding" : "",
      "\nsteps     ", describe_steps(run), describe_memory(run), "\n");
}

}  // namespace waypost::trainer
