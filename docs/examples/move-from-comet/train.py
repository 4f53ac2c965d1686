"""A script that was written for Comet, and knows nothing of Waypost."""

import comet_ml

experiment = comet_ml.start(project_name="demo")
experiment.log_parameters({"lr": 0.01})

weight = 0.0
with experiment.train():
    for step in range(1, 101):
        weight -= 0.01 * 4 * (weight * 2 - 6)
        experiment.log_metric("loss", (weight * 2 - 6) ** 2, step=step)

experiment.log_asset_data({"weight": weight}, name="result.json")
experiment.end()
