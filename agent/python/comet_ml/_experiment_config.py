"""The SDK's `ExperimentConfig`, and its translation into the `capture` options of
`waypost.start`."""

from __future__ import annotations

from dataclasses import dataclass

from comet_ml import config


@dataclass
class ExperimentConfig:
    """The SDK's options for an experiment. The fields from `auto_param_logging` to
    `auto_histogram_weight_logging` have no effect, because they steer hooks into Keras and the
    like, which this layer does not have."""

    disabled: bool | None = None
    log_code: bool | None = None
    log_graph: bool | None = None
    parse_args: bool | None = None
    display_summary_level: int | None = 1
    log_git_metadata: bool | None = None
    log_git_patch: bool | None = None
    log_env_details: bool | None = None
    log_env_gpu: bool | None = None
    log_env_host: bool | None = None
    log_env_cpu: bool | None = None
    log_env_network: bool | None = None
    log_env_disk: bool | None = None
    auto_output_logging: str | bool | None = "default"
    auto_param_logging: bool | None = True
    auto_metric_logging: bool | None = True
    auto_log_co2: bool | None = True
    auto_metric_step_rate: int | None = 10
    auto_histogram_epoch_rate: int | None = 1
    auto_histogram_gradient_logging: bool | None = False
    auto_histogram_activation_logging: bool | None = False
    auto_histogram_tensorboard_logging: bool | None = False
    auto_histogram_weight_logging: bool | None = False
    offline_directory: str | None = None
    distributed_node_identifier: str | None = None
    name: str | None = None
    tags: list[str] | None = None

    def __post_init__(self) -> None:
        if self.disabled is None:
            self.disabled = bool(config.flag("comet.auto_log.disable"))
        if self.log_graph is None:
            self.log_graph = config.flag("comet.auto_log.graph")
        # Lightning keeps its checkpoints there, so it must be what the SDK would say.
        self.offline_directory = self.offline_directory or config.setting("comet.offline_directory")

    def has_default_offline_directory(self) -> bool:
        return bool(self.offline_directory == config.setting("comet.offline_directory"))


def switches_of(chosen: ExperimentConfig) -> dict[str, bool | None]:
    """Returns the kinds of capture that `chosen` turns off. It never turns one on, because
    frameworks pass True on behalf of users who may have said otherwise to `waypost run`."""
    output = chosen.auto_output_logging
    choices = {
        "output": bool(output) and str(output).lower() not in ("false", "none"),
        "command": chosen.parse_args,
        "code": chosen.log_code,
        "git": chosen.log_git_metadata,
        "git_patch": chosen.log_git_patch,
        "host": chosen.log_env_host,
        "cpu": chosen.log_env_cpu,
        "gpu": chosen.log_env_gpu,
        "disk": chosen.log_env_disk,
        "network": chosen.log_env_network,
    }
    if chosen.log_env_details is not None and not chosen.log_env_details:
        of_machine = ("host", "packages", "job", "cpu", "gpu", "disk", "network")
        choices.update(dict.fromkeys(of_machine, False))
    return {name: False for name, choice in choices.items() if choice is not None and not choice}
