// The optimizers' arithmetic, written once for SIMD vectors and for CUDA's threads. A new rule goes
// into `direction_of` and `for_rule_of`.
//
// The file has no include guard, since it is compiled anew for each instruction set. Its includer
// has included kernels/update.hpp, has opened a namespace of its own, and has defined
// WAYPOST_ARITHMETIC as the attributes that these functions need. The type `Lanes` stands for the
// same few elements in each buffer, and provides:
//
//   multiply_add(a, b, c), square_root(a), and max_of(a, b), which keeps a NaN in a
//   load<storage>(buffer) and store<storage>(buffer, number), for the three plain storages
//   load_halves(upper, lower) and store_halves(upper, lower, number), for split_bf16

/// Updates the state, and returns the direction that the weight moves against.
template <Storage state, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC Number direction_of(const Lanes& elements, const Update& update,
                                       const Coefficients<Number>& factors, Number gradient) {
  if constexpr (rule == Rule::sgd) {
    return gradient;
  } else {
    const Number exp_avg =
        Lanes::multiply_add(factors.exp_avg_gain, gradient,
                            factors.exp_avg_decay * elements.template load<state>(update.exp_avg));
    elements.template store<state>(update.exp_avg, exp_avg);
    if constexpr (rule == Rule::momentum) {
      return Lanes::multiply_add(factors.gradient_weight, gradient,
                                 factors.momentum_weight * exp_avg);
    } else {
      Number exp_avg_sq = Lanes::multiply_add(
          factors.exp_avg_sq_gain * gradient, gradient,
          factors.exp_avg_sq_decay * elements.template load<state>(update.exp_avg_sq));
      elements.template store<state>(update.exp_avg_sq, exp_avg_sq);
      if constexpr (rule == Rule::amsgrad) {
        exp_avg_sq =
            Lanes::max_of(exp_avg_sq, elements.template load<state>(update.max_exp_avg_sq));
        elements.template store<state>(update.max_exp_avg_sq, exp_avg_sq);
      }
      return exp_avg / Lanes::multiply_add(Lanes::square_root(exp_avg_sq), factors.correction,
                                           factors.epsilon);
    }
  }
}

template <Storage storage, typename Lanes>
WAYPOST_ARITHMETIC auto weight_at(const Lanes& elements, const Update& update) {
  if constexpr (storage == Storage::split_bf16) {
    return elements.load_halves(update.weights, update.lower_halves);
  } else {
    return elements.template load<storage>(update.weights);
  }
}

/// The first half of an update. Returns the direction for `move_weight`, which is the second half.
template <Storage storage, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC Number update_state(const Lanes& elements, const Update& update,
                                       const Coefficients<Number>& factors) {
  constexpr bool is_split = storage == Storage::split_bf16;
  constexpr Storage gradients = is_split ? Storage::bf16 : storage;
  constexpr Storage moments = is_split ? Storage::fp32 : storage;
  const Number gradient = Lanes::multiply_add(
      factors.l2_penalty, weight_at<storage>(elements, update),
      factors.gradient_scale * elements.template load<gradients>(update.gradients));
  return direction_of<moments, rule>(elements, update, factors, gradient);
}

template <Storage storage, typename Lanes, typename Number>
WAYPOST_ARITHMETIC void move_weight(const Lanes& elements, const Update& update,
                                    const Coefficients<Number>& factors, Number direction) {
  const Number weight = Lanes::multiply_add(factors.step, direction,
                                            weight_at<storage>(elements, update) * factors.decay);
  if constexpr (storage == Storage::split_bf16) {
    elements.store_halves(update.weights, update.lower_halves, weight);
  } else {
    elements.template store<storage>(update.weights, weight);
  }
}

template <Storage storage, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC void update_lanes(const Lanes& elements, const Update& update,
                                     const Coefficients<Number>& factors) {
  move_weight<storage>(elements, update, factors,
                       update_state<storage, rule>(elements, update, factors));
}

template <Storage storage, typename Work>
WAYPOST_ARITHMETIC void for_rule_of(const Update& update, const Work& work) {
  if (update.rule == Rule::adam) work.template run<storage, Rule::adam>();
  if (update.rule == Rule::amsgrad) work.template run<storage, Rule::amsgrad>();
  if (update.rule == Rule::sgd) work.template run<storage, Rule::sgd>();
  if (update.rule == Rule::momentum) work.template run<storage, Rule::momentum>();
}

/// Calls `work.run<storage, rule>()` with the update's storage and rule as constants.
template <typename Work>
WAYPOST_ARITHMETIC void for_variant_of(const Update& update, const Work& work) {
  if (update.storage == Storage::fp32) for_rule_of<Storage::fp32>(update, work);
  if (update.storage == Storage::bf16) for_rule_of<Storage::bf16>(update, work);
  if (update.storage == Storage::fp16) for_rule_of<Storage::fp16>(update, work);
  if (update.storage == Storage::split_bf16) for_rule_of<Storage::split_bf16>(update, work);
}
