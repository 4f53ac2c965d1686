#include "trainer/program/sample_logger.hpp"

#include <torch/utils.h>

#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {

void SampleLogger::on_evaluate(TrainingControl& control, const Metrics& /*metrics*/) {
  constexpr std::int64_t sample_tokens = 100;
  LanguageModel& model = *outputs_->model;
  const Prompt& prompt = *outputs_->prompt;
  std::string text = prompt.is_chat ? "" : config_->eval_prompt;
  // With the same seed each time, the samples differ only because the model does.
  torch::manual_seed(static_cast<std::uint64_t>(config_->arguments.seed));
  try {
    const Autocast autocast(config_->arguments.precision, device_);
    continue_prompt(model, *outputs_->tokenizer, prompt, {}, sample_tokens,
                    [&](std::string_view bytes) {
                      text += bytes;
                      return true;
                    });
    // A token may end inside a character. A `Value` puts U+FFFD in place of such bytes.
    control.run->log_data(store::parse_json(Value(text).json()).get<std::string>(),
                          {.name = "sample",
                           .step = control.step,
                           .type = "text-sample",
                           .metadata = Value::map({{"prompt", config_->eval_prompt}})});
  } catch (const std::exception& error) {
    // A sample is not worth the training.
    print_message({}, concat("waypost: no sample is logged at step ", control.step, ": ",
                             as_error(error).what()));
  }
  model.train();
}

}  // namespace waypost::trainer
