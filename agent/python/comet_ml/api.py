"""The SDK's module of queries, which need Comet's server. Its names can be imported, and raise
`NotSupportedByWaypost` when they are called."""

from typing import Any

import comet_ml


def __getattr__(name: str) -> Any:
    return getattr(comet_ml, name)
