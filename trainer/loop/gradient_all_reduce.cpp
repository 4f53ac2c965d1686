#include "trainer/loop/gradient_all_reduce.hpp"

#include <ranges>

#include <torch/csrc/autograd/function_hook.h>
#include <torch/utils.h>

namespace waypost::trainer {
namespace {

/// A bucket is closed once it has an eighth of the model, so that a small model overlaps too.
constexpr std::int64_t buckets_wanted = 8;
constexpr std::int64_t bucket_floats_min = 1 << 14;
constexpr std::int64_t bucket_floats_max = 1 << 23;

std::int64_t floats_in(const std::vector<torch::Tensor>& parameters) {
  std::int64_t floats = 0;
  for (const torch::Tensor& parameter : parameters) floats += parameter.numel();
  return floats;
}

}  // namespace

class GradientAllReduce::Hook : public torch::autograd::PostAccumulateGradHook {
 public:
  Hook(GradientAllReduce& sum, Slot& slot) : sum_(&sum), slot_(&slot) {}
  void operator()(const torch::Tensor& /*parameter*/) override {
    if (sum_->is_last_pass_) sum_->fill(*slot_);
  }

 private:
  GradientAllReduce* sum_;
  Slot* slot_;
};

GradientAllReduce::GradientAllReduce(const std::vector<torch::Tensor>& parameters,
                                     const World& world)
    : world_(world) {
  if (world.size() == 1 || parameters.empty()) return;
  const std::int64_t floats_wanted =
      std::clamp(floats_in(parameters) / buckets_wanted, bucket_floats_min, bucket_floats_max);
  std::vector<torch::Tensor> waiting;
  for (const torch::Tensor& parameter : std::views::reverse(parameters)) {
    waiting.push_back(parameter);
    if (floats_in(waiting) >= floats_wanted) add_bucket(std::exchange(waiting, {}));
  }
  if (!waiting.empty()) add_bucket(waiting);
  for (Slot& slot : slots_) {
    torch::autograd::impl::set_post_acc_grad_hooks(slot.parameter,
                                                   std::make_unique<Hook>(*this, slot));
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { sum_buckets(stop); });
}

GradientAllReduce::~GradientAllReduce() {
  for (const Slot& slot : slots_)
    torch::autograd::impl::set_post_acc_grad_hooks(slot.parameter, nullptr);
}

bool GradientAllReduce::covers(const std::vector<torch::Tensor>& parameters) {
  return std::ranges::all_of(parameters, [](const torch::Tensor& one) {
    return dynamic_cast<const Hook*>(torch::autograd::impl::post_acc_grad_hooks(one).get()) !=
           nullptr;
  });
}

void GradientAllReduce::add_bucket(const std::vector<torch::Tensor>& parameters) {
  const torch::Tensor values = torch::empty({floats_in(parameters)}, torch::kFloat);
  std::int64_t offset = 0;
  for (const torch::Tensor& parameter : parameters) {
    slots_.push_back({parameter,
                      values.narrow(0, offset, parameter.numel()).view(parameter.sizes()),
                      buckets_.size()});
    offset += parameter.numel();
  }
  buckets_.push_back({values, parameters.size()});
}

void GradientAllReduce::fill(Slot& slot) {
  if (slot.is_filled) {
    throw Error(ErrorKind::invalid,
                "a parameter got its gradient twice in one backward pass, "
                "which several ranks cannot sum; avoid reentrant passes");
  }
  const torch::NoGradGuard no_gradients;
  const torch::Tensor& gradient = slot.parameter.grad();
  if (gradient.defined()) {
    slot.view.copy_(gradient.is_sparse() ? gradient.to_dense() : gradient);
  } else {
    slot.view.zero_();
  }
  slot.is_filled = true;
  const std::scoped_lock lock(mutex_);
  Bucket& bucket = buckets_[slot.bucket];
  if (++bucket.filled == bucket.slots) changed_.notify_all();
}

void GradientAllReduce::sum_buckets(const std::stop_token& stop) {
  // In their order, which is the same on every rank, though their filling may not be.
  const auto is_next_full = [this] {
    return buckets_summed_ < buckets_.size() &&
           buckets_[buckets_summed_].filled == buckets_[buckets_summed_].slots;
  };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, is_next_full)) {
    const torch::Tensor& values = buckets_[buckets_summed_].values;
    lock.unlock();
    world_.sum(std::span(values.data_ptr<float>(), static_cast<std::size_t>(values.numel())));
    lock.lock();
    ++buckets_summed_;
    changed_.notify_all();
  }
}

void GradientAllReduce::finish() {
  is_last_pass_ = false;
  if (slots_.empty()) return;
  std::vector<float> ranks_using;
  for (Slot& slot : slots_) {
    if (!slot.is_filled) fill(slot);
    slot.is_filled = false;
    ranks_using.push_back(slot.parameter.grad().defined() ? 1 : 0);
  }
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return buckets_summed_ == buckets_.size(); });
  buckets_summed_ = 0;
  for (Bucket& bucket : buckets_) bucket.filled = 0;
  lock.unlock();
  world_.sum(ranks_using);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    if (ranks_using[index] > 0)
      slot.parameter.mutable_grad() = slot.view.to(slot.parameter.device(), slot.parameter.dtype());
  }
}

}  // namespace waypost::trainer
