"""`Model` and `load_model`, which need neither scikit-learn nor the training code."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from sapwood._api.export_mixin import ExportMixin
from sapwood._model.model import BaseModel
from sapwood._persistence.attributes import build_model, get_model_attributes
from sapwood._persistence.container import FileOrPath
from sapwood._persistence.files import build_checked_model, load_file
from sapwood._persistence.records import FORMAT_VERSION, check_version

if TYPE_CHECKING:
    from sapwood._describe.model import ModelDescription


class Model(BaseModel, ExportMixin):
    """An immutable fitted model, which predicts, explains and exports without scikit-learn.

    `load_model` returns one, and a fitted estimator holds one as `model_`. Threads may share it.
    """

    __module__ = "sapwood"

    @cached_property
    def _description(self) -> ModelDescription:
        from sapwood._describe.model import ModelDescription

        return ModelDescription(self)

    def _get_description(self) -> ModelDescription:
        return self._description

    def __getstate__(self) -> tuple[int, str, dict[str, Any]]:
        return FORMAT_VERSION, self.estimator_name, get_model_attributes(self)

    def __setstate__(self, state: tuple[int, str, dict[str, Any]]) -> None:
        version, estimator_name, attributes = state
        check_version(version)
        vars(self).update(vars(build_model(Model, estimator_name, attributes)[0]))


def load_model(path: FileOrPath) -> Model:
    """Read the model in a file that an estimator's `save` wrote, without importing scikit-learn.

    Parameters
    ----------
    path : str, path-like or binary file object
        A file object is read from its current position to the end of the model.

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the file is not a model, is truncated or damaged, or is in a later format version.
    """
    return load_file(path, lambda stored: build_checked_model(Model, stored)[0])
