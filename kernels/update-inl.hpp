// The optimizers' arithmetic, for SIMD vectors and for CUDA's threads alike.
//
// It has no guard, since it is compiled anew for each instruction set. Its includer has included
// kernels/update.hpp, has opened a namespace of its own, and has defined WAYPOST_ARITHMETIC as what
// a function must be marked with. `Lanes` stands for some elements at one place in the buffers:
//
//   Number, and its multiply_add(a, b, c), square_root(a) and larger(a, b), which keeps a NaN in a
//   load<storage>(buffer) and store<storage>(buffer, number), for the three plain storages
//   load_halves(upper, lower) and store_halves(upper, lower, number)

/// Updates the state, and returns the direction that the weight moves against.
template <Storage state, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC Number direction_of(const Lanes& place, const Update& update,
                                       const Coefficients<Number>& by, Number gradient) {
  if constexpr (rule == Rule::sgd) {
    return gradient;
  } else {
    const Number first =
        Lanes::multiply_add(by.first_takes, gradient,
                            by.first_keeps * place.template load<state>(update.first_moments));
    place.template store<state>(update.first_moments, first);
    if constexpr (rule == Rule::momentum) {
      return Lanes::multiply_add(by.gradient_share, gradient, by.first_share * first);
    } else {
      Number second =
          Lanes::multiply_add(by.second_takes * gradient, gradient,
                              by.second_keeps * place.template load<state>(update.second_moments));
      place.template store<state>(update.second_moments, second);
      if constexpr (rule == Rule::amsgrad) {
        second = Lanes::larger(second, place.template load<state>(update.largest_second_moments));
        place.template store<state>(update.largest_second_moments, second);
      }
      return first / Lanes::multiply_add(Lanes::square_root(second), by.correction, by.epsilon);
    }
  }
}

template <Storage storage, typename Lanes>
WAYPOST_ARITHMETIC auto weight_at(const Lanes& place, const Update& update) {
  if constexpr (storage == Storage::split_bf16) {
    return place.load_halves(update.weights, update.lower_halves);
  } else {
    return place.template load<storage>(update.weights);
  }
}

/// The first half of an update, whose result the second takes.
template <Storage storage, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC Number update_state(const Lanes& place, const Update& update,
                                       const Coefficients<Number>& by) {
  constexpr bool is_split = storage == Storage::split_bf16;
  constexpr Storage gradients = is_split ? Storage::bf16 : storage;
  constexpr Storage moments = is_split ? Storage::fp32 : storage;
  const Number gradient =
      Lanes::multiply_add(by.penalty, weight_at<storage>(place, update),
                          by.gradient_scale * place.template load<gradients>(update.gradients));
  return direction_of<moments, rule>(place, update, by, gradient);
}

template <Storage storage, typename Lanes, typename Number>
WAYPOST_ARITHMETIC void move_weight(const Lanes& place, const Update& update,
                                    const Coefficients<Number>& by, Number direction) {
  const Number weight =
      Lanes::multiply_add(by.step, direction, weight_at<storage>(place, update) * by.decay);
  if constexpr (storage == Storage::split_bf16) {
    place.store_halves(update.weights, update.lower_halves, weight);
  } else {
    place.template store<storage>(update.weights, weight);
  }
}

template <Storage storage, Rule rule, typename Lanes, typename Number>
WAYPOST_ARITHMETIC void update_place(const Lanes& place, const Update& update,
                                     const Coefficients<Number>& by) {
  move_weight<storage>(place, update, by, update_state<storage, rule>(place, update, by));
}

/// Calls `work.run<storage, rule>()` with the update's own.
template <Storage storage, typename Work>
WAYPOST_ARITHMETIC void for_rule_of(const Update& update, const Work& work) {
  if (update.rule == Rule::adam) work.template run<storage, Rule::adam>();
  if (update.rule == Rule::amsgrad) work.template run<storage, Rule::amsgrad>();
  if (update.rule == Rule::sgd) work.template run<storage, Rule::sgd>();
  if (update.rule == Rule::momentum) work.template run<storage, Rule::momentum>();
}

template <typename Work>
WAYPOST_ARITHMETIC void for_variant_of(const Update& update, const Work& work) {
  if (update.storage == Storage::fp32) for_rule_of<Storage::fp32>(update, work);
  if (update.storage == Storage::bf16) for_rule_of<Storage::bf16>(update, work);
  if (update.storage == Storage::fp16) for_rule_of<Storage::fp16>(update, work);
  if (update.storage == Storage::split_bf16) for_rule_of<Storage::split_bf16>(update, work);
}
