#include "trainer/loop/gradient_all_reduce.hpp"

#include <ranges>

#include <torch/csrc/autograd/function_hook.h>
#include <torch/utils.h>

#include "trainer/base/messages.hpp"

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
  filled_.resize(buckets_.size());
  thread_ = std::jthread([this] { sum_buckets(); });
}

GradientAllReduce::~GradientAllReduce() {
  for (const Slot& slot : slots_)
    torch::autograd::impl::set_post_acc_grad_hooks(slot.parameter, nullptr);
  const store::MutexLock lock(mutex_);
  is_closing_ = true;
  changed_.notify_all();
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
  require(!slot.is_filled,
          "a parameter got its gradient twice in one backward pass, "
          "which several ranks cannot sum; avoid reentrant passes");
  const torch::NoGradGuard no_gradients;
  const torch::Tensor& gradient = slot.parameter.grad();
  if (gradient.defined()) {
    slot.view.copy_(gradient.is_sparse() ? gradient.to_dense() : gradient);
  } else {
    slot.view.zero_();
  }
  slot.is_filled = true;
  const store::MutexLock lock(mutex_);
  if (++filled_[slot.bucket] == buckets_[slot.bucket].slots) changed_.notify_all();
}

// Buckets are summed in their own order, which is the same on every rank. The order in which they
// fill may not be.
const GradientAllReduce::Bucket* GradientAllReduce::next_full_bucket() {
  const store::MutexLock lock(mutex_);
  for (; !is_closing_; changed_.wait(mutex_)) {
    const std::size_t next = buckets_summed_;
    if (next < buckets_.size() && filled_[next] == buckets_[next].slots) return &buckets_[next];
  }
  return nullptr;
}

void GradientAllReduce::sum_buckets() {
  while (const Bucket* const bucket = next_full_bucket()) {
    const torch::Tensor& values = bucket->values;
    world_.sum(std::span(values.data_ptr<float>(), static_cast<std::size_t>(values.numel())));
    const store::MutexLock lock(mutex_);
    ++buckets_summed_;
    changed_.notify_all();
  }
}

void GradientAllReduce::wait_for_sums() {
  const store::MutexLock lock(mutex_);
  while (buckets_summed_ < buckets_.size()) changed_.wait(mutex_);
  buckets_summed_ = 0;
  std::ranges::fill(filled_, 0);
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
  wait_for_sums();
  world_.sum(ranks_using);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    if (ranks_using[index] > 0)
      slot.parameter.mutable_grad() = slot.view.to(slot.parameter.device(), slot.parameter.dtype());
  }
}

}  // namespace waypost::trainer
