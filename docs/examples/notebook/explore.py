# %% Start a run. Running this cell again ends that run, and starts another.
import waypost

run = waypost.start(project="demo", name="explore")
run.log_params({"lr": 0.01})

# %% Train. The run records what the cell prints.
weight = 0.0
for step in range(1, 101):
    weight -= 0.01 * 4 * (weight * 2 - 6)
    run.log({"loss": (weight * 2 - 6) ** 2}, step=step)
print(f"the weight is {weight:.3f}")

# %% Show the run's state, parameters and last values as a table.
run

# %% End the run, and read it back with pandas.
run.end()
table = waypost.frame(metrics="loss", project="demo", params=["lr"])
table.pivot_table(index="step", columns="key", values="value").tail()
