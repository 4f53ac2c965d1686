// The one table of the training arguments' names and ranges. The library uses it to check
// arguments, to compare them between ranks and to log them. program/config.cpp uses it to offer
// them as the settings of a recipe.
//
// To add an argument, add its field to <waypost/trainer/arguments.hpp> and a row to
// `for_each_argument`. If recipes offer it, also describe it in trainer/recipes/*.yaml.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <waypost/trainer/arguments.hpp>

#include "store/base/json.hpp"

namespace waypost::trainer {

/// One row of the table.
struct Argument {
  enum Use : std::uint8_t {
    /// The library refuses a value below `least`. Only recipes enforce `most`.
    checked = 1,
    /// All ranks must have the same value, or they would wait for each other for ever.
    agreed = 2,
    /// The value is logged as a parameter, unless the program gives parameters of its own.
    logged = 4,
    /// Every recipe has a setting of this name.
    setting = 8,
    /// Only the `finetune` recipe has a setting of this name.
    finetune_setting = 16,
  };
  static constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();
  static constexpr std::int64_t steps_max = 1'000'000'000'000;
  static constexpr std::int64_t size_max = 65'536;

  /// The field's path in `TrainingArguments`, with dots.
  const char* name;
  /// A combination of `Use` flags.
  int uses;
  std::int64_t least = 0;
  /// An integer may equal this bound, and a real number must stay below it.
  std::int64_t most = unbounded;
};

/// `choices_of` returns the names of an enum's values, in the enum's order.
inline std::vector<std::string> choices_of(Precision /*type*/) { return {"fp32", "bf16"}; }
inline std::vector<std::string> choices_of(Decay /*type*/) {
  return {"constant", "linear", "cosine"};
}

/// Calls `visit(field, argument)` for each row. `Arguments` is `TrainingArguments`, const or not.
template <typename Arguments, typename Visit>
void for_each_argument(Arguments& arguments, Visit visit) {
  using enum Argument::Use;
  constexpr int usual = checked | agreed | setting;
  auto& optimizer = arguments.optimizer;
  auto& eval = arguments.eval;
  auto& checkpoint = arguments.checkpoint;
  visit(arguments.steps, {"steps", usual | logged, 1, Argument::steps_max});
  visit(arguments.epochs, {"epochs", checked | agreed | finetune_setting, 1, 1'000'000});
  visit(arguments.batch_size, {"batch_size", usual | logged, 1, Argument::size_max});
  visit(arguments.accumulation, {"accumulation", usual | logged, 1, Argument::size_max});
  visit(arguments.drop_last, {"drop_last", agreed | finetune_setting});
  visit(arguments.shuffle, {"shuffle", agreed | finetune_setting});
  visit(arguments.seed, {"seed", agreed | setting | logged});
  visit(arguments.precision, {"precision", setting | logged});
  visit(arguments.device, {"device", setting});
  visit(arguments.data_parallel, {"data_parallel", setting});
  visit(arguments.rank_timeout, {"rank_timeout", usual, 0, 1'000'000});
  visit(arguments.tf32, {"tf32", setting});
  visit(arguments.optimize, {"optimize", setting});
  visit(arguments.log_every, {"log_every", checked | setting, 0, Argument::steps_max});
  visit(optimizer.learning_rate, {"optimizer.learning_rate", usual | logged});
  visit(optimizer.final_learning_rate, {"optimizer.final_learning_rate", usual});
  visit(optimizer.warmup_steps, {"optimizer.warmup_steps", usual | logged, 0, Argument::steps_max});
  visit(optimizer.decay, {"optimizer.decay", agreed | setting});
  visit(optimizer.beta1, {"optimizer.beta1", agreed | setting, 0, 1});
  visit(optimizer.beta2, {"optimizer.beta2", agreed | setting, 0, 1});
  visit(optimizer.epsilon, {"optimizer.epsilon", agreed | setting});
  visit(optimizer.weight_decay, {"optimizer.weight_decay", agreed | setting | logged});
  visit(optimizer.clip, {"optimizer.clip", usual | logged});
  visit(optimizer.shard, {"optimizer.shard", agreed | setting});
  visit(eval.every, {"eval.every", usual, 0, Argument::steps_max});
  visit(eval.examples, {"eval.examples", checked | agreed});
  visit(eval.best_metric, {"eval.best_metric", agreed});
  visit(eval.higher_is_better, {"eval.higher_is_better", agreed});
  visit(eval.patience, {"eval.patience", usual, 0, Argument::steps_max});
  visit(checkpoint.every, {"checkpoint.every", usual, 0, Argument::steps_max});
  visit(checkpoint.resume_from, {"checkpoint.resume_from", setting, 0, Argument::steps_max});
  visit(checkpoint.best, {"checkpoint.best", agreed | setting});
  visit(checkpoint.loads_best_at_end, {"checkpoint.loads_best_at_end", agreed});
}

/// Returns the entry of a nested map that a name such as `eval.every` stands for, and creates it if
/// it is missing.
inline Json& at_dotted_name(Json& map, std::string name) {
  std::ranges::replace(name, '.', '/');
  return map[Json::json_pointer("/" + name)];
}

/// Returns the arguments that have this use, as a nested map. An empty optional becomes null, and
/// an enum its name.
inline Json arguments_as_json(const TrainingArguments& arguments, Argument::Use use) {
  Json values = Json::object();
  for_each_argument(arguments, [&]<typename Field>(const Field& field, const Argument& argument) {
    if ((argument.uses & use) == 0) return;
    Json& value = at_dotted_name(values, argument.name);
    if constexpr (std::is_enum_v<Field>) {
      value = choices_of(field).at(static_cast<std::size_t>(field));
    } else if constexpr (std::is_same_v<Field, std::optional<std::int64_t>>) {
      if (field) value = *field;
    } else {
      value = field;
    }
  });
  return values;
}

}  // namespace waypost::trainer
