#include "trainer/loop/loader.hpp"

#include <algorithm>
#include <limits>

#include <c10/core/DeviceGuard.h>

#include "store/base/text.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t steps_ahead = 2;
constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

/// Held during every call to a dataset. Training reads ahead during an evaluation, and the two
/// datasets may share a file or be the same object.
store::Mutex datasets_mutex;

std::optional<std::int64_t> size_of(const Dataset& data) {
  const store::MutexLock lock(datasets_mutex);
  return data.size();
}

}  // namespace

Loader::Loader(Dataset& data, const LoadingPlan& plan, DataPosition start, torch::Device device)
    : data_(&data),
      plan_(plan),
      device_(device),
      size_(size_of(data)),
      end_(std::min(size_.value_or(endless), plan.sample > 0 ? plan.sample : endless)),
      position_(start),
      thread_([this] { read_ahead(); }) {}

std::optional<StepBatches> Loader::next() {
  std::optional<StepBatches> step = ready_.pop();
  if (!step && failure_) std::rethrow_exception(failure_);
  return step;
}

void Loader::read_ahead() {
  try {
    // Pinning on a new thread would otherwise take memory on the first GPU.
    const c10::DeviceGuard on_device(device_);
    while (std::optional<StepBatches> step = read_step()) {
      ready_.push(std::move(*step));
      if (!ready_.wait_for_room(steps_ahead)) break;
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  ready_.close();
}

std::optional<StepBatches> Loader::read_step() {
  const store::MutexLock lock(datasets_mutex);
  while (plan_.repeats || position_.epoch == 0) {
    const bool is_epoch_start = position_.offset == 0;
    StepBatches step = read_in_this_epoch();
    const bool is_full = step.examples == plan_.examples_per_step();
    position_ = is_full ? DataPosition{position_.epoch, position_.offset + step.examples}
                        : DataPosition{position_.epoch + 1, 0};
    step.after = position_;
    if (is_full || (step.examples > 0 && !plan_.drops_last)) return step;
    require(!is_epoch_start, step.examples == 0
                                 ? "the data has no examples"
                                 : "the data does not fill one step; turn drop_last off");
  }
  return std::nullopt;
}

StepBatches Loader::read_in_this_epoch() {
  StepBatches step;
  std::vector<Tensors> local;
  const std::int64_t wanted = std::min(plan_.examples_per_step(), end_ - position_.offset);
  for (; step.examples < wanted; ++step.examples) {
    const bool is_local = step.examples / plan_.batch_size % plan_.ranks == plan_.rank;
    // Where the length is unknown, every rank must find the end at the same step.
    if (!is_local && size_) continue;
    std::optional<Tensors> example = example_at(position_.offset + step.examples);
    if (!example) break;
    if (is_local) local.push_back(std::move(*example));
    if (std::ssize(local) == plan_.batch_size)
      step.batches.push_back(collate(std::exchange(local, {})));
  }
  if (!local.empty()) step.batches.push_back(collate(local));
  return step;
}

Tensors Loader::collate(const std::vector<Tensors>& examples) const {
  Tensors batch = data_->collate(examples);
  for (auto& [name, tensor] : batch) {
    const bool is_plain = tensor.defined() && tensor.is_cpu() && tensor.layout() == torch::kStrided;
    if (device_.is_cuda() && is_plain) tensor = tensor.contiguous().pin_memory();
  }
  return batch;
}

std::optional<Tensors> Loader::example_at(std::int64_t position) {
  std::int64_t index = position;
  if (size_ && plan_.shuffles) {
    index = shuffled(position, *size_, seed_from({plan_.seed, position_.epoch}));
  } else if (size_) {
    // This is position × size / end, without overflow. It spreads a sample evenly over the data.
    index = (position * (*size_ / end_)) + (position * (*size_ % end_) / end_);
  }
  std::optional<Tensors> example =
      data_->example(index, seed_from({plan_.seed, position_.epoch, index}));
  require(example || !size_, "the data's size is ", size_.value_or(0), ", but it has no example ",
          index);
  return example;
}

}  // namespace waypost::trainer
