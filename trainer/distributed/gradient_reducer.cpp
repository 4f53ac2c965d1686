#include "trainer/distributed/gradient_reducer.hpp"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/utils.h>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {

/// Autograd calls it on one thread at a time, while the training thread waits in `backward`.
class GradientReducer::Hook : public torch::autograd::PostAccumulateGradHook {
 public:
  Hook(GradientReducer& reducer, std::size_t bucket, std::size_t slot)
      : reducer_(&reducer), bucket_(bucket), slot_(slot) {}

  void operator()(const torch::Tensor& /*parameter*/) override {
    if (!reducer_->is_in_round_) return;
    require(!reducer_->contents_[bucket_].is_filled[slot_],
            "a parameter got its gradient twice in one backward pass, "
            "which several ranks cannot sum; avoid reentrant passes");
    const torch::NoGradGuard no_gradients;
    reducer_->fill(bucket_, slot_);
    reducer_->send_full_buckets();
  }

 private:
  GradientReducer* reducer_;
  std::size_t bucket_;
  std::size_t slot_;
};

GradientReducer::GradientReducer(std::vector<Bucket> buckets, std::int64_t passes,
                                 const World& world, Collectives& collectives)
    : buckets_(std::move(buckets)),
      shards_(!buckets_.empty() && buckets_.front().slots.front().slice.defined()),
      world_(world),
      collectives_(&collectives),
      rounds_(shards_ ? passes : 1) {
  for (const Bucket& bucket : buckets_) {
    for (std::size_t slot = 0; slot < bucket.slots.size(); ++slot) {
      torch::autograd::impl::set_post_acc_grad_hooks(
          bucket.slots[slot].parameter, std::make_unique<Hook>(*this, contents_.size(), slot));
    }
    const std::vector<bool> none(bucket.slots.size());
    contents_.push_back({.is_filled = none, .is_used = none});
  }
}

GradientReducer::~GradientReducer() {
  for (const Bucket& bucket : buckets_) {
    for (const Slot& slot : bucket.slots)
      torch::autograd::impl::set_post_acc_grad_hooks(slot.parameter, nullptr);
  }
}

bool GradientReducer::covers(const std::vector<torch::Tensor>& parameters) const {
  return buckets_.empty() || std::ranges::all_of(parameters, [](const torch::Tensor& one) {
           const auto* const hook = torch::autograd::impl::post_acc_grad_hooks(one).get();
           return dynamic_cast<const Hook*>(hook) != nullptr;
         });
}

void GradientReducer::run_pass(const torch::Tensor& loss, bool is_last) {
  is_in_round_ = shards_ || is_last;
  loss.backward();
  if (is_in_round_) end_round();
}

void GradientReducer::fill(std::size_t bucket, std::size_t slot) {
  Contents& contents = contents_[bucket];
  if (!contents.values.defined()) contents.values = buckets_[bucket].allocate();
  const Slot& place = buckets_[bucket].slots[slot];
  torch::Tensor& gradient = place.parameter.mutable_grad();
  if (gradient.defined()) {
    place.view_in(contents.values).copy_(gradient.is_sparse() ? gradient.to_dense() : gradient);
    contents.is_used[slot] = true;
    gradient.reset();
  } else {
    place.view_in(contents.values).zero_();
  }
  contents.is_filled[slot] = true;
  ++contents.filled;
}

// Buckets are sent in their own order, which is the same on every rank. The order in which they
// fill may not be.
void GradientReducer::send_full_buckets() {
  while (buckets_sent_ < buckets_.size() &&
         contents_[buckets_sent_].filled == buckets_[buckets_sent_].slots.size()) {
    // Sharding is to save memory, so only one bucket travels while the next is being filled.
    if (shards_ && !in_flight_.empty()) complete_oldest();
    const torch::Tensor& values = contents_[buckets_sent_].values;
    in_flight_.push_back({buckets_sent_, shards_ ? collectives_->reduce_scatter(values)
                                                 : collectives_->all_reduce(values)});
    ++buckets_sent_;
  }
}

void GradientReducer::complete_oldest() {
  const Sent sent = std::move(in_flight_.front());
  in_flight_.pop_front();
  sent.wait();
  if (!shards_) return;
  Contents& contents = contents_[sent.bucket];
  const torch::Tensor part = buckets_[sent.bucket].own_part_of(std::exchange(contents.values, {}));
  contents.own_sum = contents.own_sum.defined() ? contents.own_sum.add_(part) : part.clone();
}

void GradientReducer::end_round() {
  const torch::NoGradGuard no_gradients;
  send_full_buckets();
  while (buckets_sent_ < buckets_.size()) {
    for (std::size_t slot = 0; slot < buckets_[buckets_sent_].slots.size(); ++slot) {
      if (!contents_[buckets_sent_].is_filled[slot]) fill(buckets_sent_, slot);
    }
    send_full_buckets();
  }
  while (!in_flight_.empty()) complete_oldest();
  for (Contents& contents : contents_) {
    contents.is_filled.assign(contents.is_filled.size(), false);
    contents.filled = 0;
  }
  buckets_sent_ = 0;
  is_in_round_ = false;
  ++rounds_done_;
}

void GradientReducer::finish() {
  while (rounds_done_ < rounds_) end_round();
  rounds_done_ = 0;
  if (buckets_.empty()) return;
  std::vector<float> ranks_using;
  for (Contents& contents : contents_) {
    ranks_using.insert(ranks_using.end(), contents.is_used.begin(), contents.is_used.end());
    contents.is_used.assign(contents.is_used.size(), false);
  }
  world_.sum(ranks_using);
  auto ranks = ranks_using.begin();
  for (std::size_t index = 0; index < buckets_.size(); ++index) {
    Contents& contents = contents_[index];
    const torch::Tensor sums = std::exchange(shards_ ? contents.own_sum : contents.values, {});
    for (const Slot& slot : buckets_[index].slots) {
      if (*ranks++ == 0) continue;
      if (shards_) {
        slot.slice.mutable_grad() = sums.narrow(0, slot.own_offset, slot.own_count);
      } else {
        slot.parameter.mutable_grad() = slot.view_in(sums);
      }
    }
  }
}

void GradientReducer::share_weights() {
  if (!shards_) return;
  const torch::NoGradGuard no_gradients;
  // A bucket is copied into the parameters while the next one travels.
  std::function<void()> complete_previous = [] {};
  for (const Bucket& bucket : buckets_) {
    const torch::Tensor values = bucket.allocate();
    const torch::Tensor own = bucket.own_part_of(values);
    for (const Slot& slot : bucket.slots)
      own.narrow(0, slot.own_offset, slot.own_count).copy_(slot.slice);
    const Collectives::Wait wait = collectives_->all_gather(values);
    std::exchange(complete_previous, [&bucket, values, wait] {
      wait();
      for (const Slot& slot : bucket.slots) slot.parameter.copy_(slot.view_in(values));
    })();
  }
  complete_previous();
}

}  // namespace waypost::trainer
