#include "trainer/loop/loader.hpp"

#include <algorithm>
#include <limits>

#include "store/base/text.hpp"
#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t steps_ahead = 2;
constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

/// Training reads ahead during an evaluation, and the two datasets may share a file or be one.
std::mutex datasets_mutex;

std::optional<std::int64_t> size_of(const Dataset& data) {
  const std::scoped_lock lock(datasets_mutex);
  return data.size();
}

}  // namespace

std::int64_t LoadingPlan::steps_left(DataPlace place, std::int64_t size,
                                     std::int64_t epochs) const {
  const auto steps_for = [this](std::int64_t examples) {
    return (examples + (drops_last ? 0 : examples_a_step() - 1)) / examples_a_step();
  };
  if (place.epoch >= epochs) return 0;
  return steps_for(std::max<std::int64_t>(size - place.offset, 0)) +
         ((epochs - place.epoch - 1) * steps_for(size));
}

Loader::Loader(Dataset& data, const LoadingPlan& plan, DataPlace start)
    : data_(&data),
      plan_(plan),
      size_(size_of(data)),
      end_(std::min(size_.value_or(endless), plan.sample > 0 ? plan.sample : endless)),
      place_(start),
      thread_([this](const std::stop_token& stop) { read_ahead(stop); }) {}

std::optional<Load> Loader::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !ready_.empty() || has_ended_; });
  if (ready_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    return std::nullopt;
  }
  Load load = std::move(ready_.front());
  ready_.pop_front();
  changed_.notify_all();
  return load;
}

void Loader::read_ahead(const std::stop_token& stop) {
  std::exception_ptr failure;
  try {
    while (std::optional<Load> load = read_step()) {
      std::unique_lock lock(mutex_);
      ready_.push_back(std::move(*load));
      changed_.notify_all();
      changed_.wait(lock, stop, [this] { return ready_.size() < steps_ahead; });
      if (stop.stop_requested()) return;
    }
  } catch (...) {
    failure = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
  has_ended_ = true;
  changed_.notify_all();
}

std::optional<Load> Loader::read_step() {
  const std::scoped_lock lock(datasets_mutex);
  while (plan_.repeats || place_.epoch == 0) {
    const bool is_epochs_start = place_.offset == 0;
    Load load = read_in_this_epoch();
    const bool is_full = load.examples == plan_.examples_a_step();
    place_ = is_full ? DataPlace{place_.epoch, place_.offset + load.examples}
                     : DataPlace{place_.epoch + 1, 0};
    load.after = place_;
    if (is_full || (load.examples > 0 && !plan_.drops_last)) return load;
    if (is_epochs_start) {
      throw Error(ErrorKind::invalid, load.examples == 0
                                          ? "the data has no examples"
                                          : "the data does not fill one step; turn drop_last off");
    }
  }
  return std::nullopt;
}

Load Loader::read_in_this_epoch() {
  Load load;
  std::vector<Tensors> mine;
  const std::int64_t wanted = std::min(plan_.examples_a_step(), end_ - place_.offset);
  for (; load.examples < wanted; ++load.examples) {
    const bool is_mine = load.examples / plan_.batch_size % plan_.ranks == plan_.rank;
    // Where the length is unknown, every rank must find the end at the same step.
    if (!is_mine && size_) continue;
    std::optional<Tensors> example = example_at(place_.offset + load.examples);
    if (!example) break;
    if (is_mine) mine.push_back(std::move(*example));
    if (std::ssize(mine) == plan_.batch_size)
      load.batches.push_back(data_->collate(std::exchange(mine, {})));
  }
  if (!mine.empty()) load.batches.push_back(data_->collate(mine));
  return load;
}

std::optional<Tensors> Loader::example_at(std::int64_t place) {
  std::int64_t index = place;
  if (size_ && plan_.shuffles) {
    index = shuffled(place, *size_, seed_from({plan_.seed, place_.epoch}));
  } else if (size_) {
    index = (place * (*size_ / end_)) + (place * (*size_ % end_) / end_);
  }
  std::optional<Tensors> example =
      data_->example(index, seed_from({plan_.seed, place_.epoch, index}));
  if (!example && size_) {
    throw Error(ErrorKind::invalid,
                store::concat("the data's size is ", *size_, ", but it has no example ", index));
  }
  return example;
}

}  // namespace waypost::trainer
