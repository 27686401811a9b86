"""A task's options: what its YAML states, else the environment, else the default."""

import dataclasses
import difflib
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.settings import Setting

T = TypeVar("T")

JUDGE = "judge"
EXTRA_BODY = "extra_body"
DATA = "data"
"""The name of the field through which a benchmark is told where its data is."""
_NO_OPTIONS = ("version", "benchmark", "notice", "lmms_tasks")


def option(
    parse: Callable[[str], T],
    default: T,
    help: str,
    *,
    prefix: str = "",
    asking: bool = False,
    official: T | None = None,
) -> T:
    """A field of a benchmark that the variable `<PREFIX>_<NAME>` sets too. The prefix is by default its `family`.

    An option that is `asking` decides what the model is asked, so scoring the answers again cannot change it.
    `official` is its default under `LMMS_TASKS_OFFICIAL`, where the official evaluator behaves otherwise than we do.
    """
    about = {"parse": parse, "help": help, "prefix": prefix, "asking": asking, "official": official}
    return dataclasses.field(default=default, kw_only=True, metadata=about)


class TaskOptions:
    def __init__(self, task: str, kind: type[Benchmark], metadata: Mapping[str, Any]) -> None:
        self._task, self._kind = task, kind
        declared: tuple[Any, ...] = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        fields: dict[str, dataclasses.Field[Any]] = {field.name: field for field in declared if field.init}
        self.fields = fields
        self.grading = [name for name, field in fields.items() if name != DATA and not field.metadata.get("asking")]
        self.variables = {name: self._variable(field) for name, field in fields.items() if "parse" in field.metadata}
        meaning = "A JSON object to add to every request to the tested model."
        variable = f"{kind.family}_{EXTRA_BODY}".upper() if kind.family else ""  # A user's benchmark has none.
        self.variables[EXTRA_BODY] = settings.optional(variable, settings.json_object, meaning)
        self.names = [name for name in {**fields, **self.variables} if name != DATA]
        self.stated = {name: value for name, value in metadata.items() if name in (*self.names, JUDGE)}
        self.unknown = [str(name) for name in metadata if name not in (*self.stated, *_NO_OPTIONS)]
        for name in self.unknown:
            spelled = name.lower().removeprefix(f"{kind.family}_").removesuffix("_model")
            if close := difflib.get_close_matches(spelled, [*self.names, JUDGE], n=1, cutoff=0.75):
                raise SetupError(f"{task} has no option {name!r} in its metadata. Did you mean {close[0]}?")

    def __getitem__(self, name: str) -> Any:
        place = f"{name} in the metadata of {self._task}"
        if setting := self.variables.get(name):
            if name in self.official and settings.OFFICIAL.get():
                setting = dataclasses.replace(setting, default=self.official[name])
            if name not in self.stated:
                return setting.get()
            text = settings.as_typed(self.stated[name])
            return setting.read(text, place) if text else setting.default
        if name in self.stated:
            return _checked(self.stated[name], self.fields[name].type, place)
        field = self.fields[name]
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise SetupError(f"{self._task} needs {name} in its metadata. Copy it from the task that it is based on.")
        return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()

    def as_recorded(self, name: str, value: Any) -> Any:
        """An option's value in a finished run. A file that has since moved is looked for where the settings say."""
        if value and name in self.variables and self.variables[name].parse is settings.existing_path:
            return Path(value) if Path(value).exists() else self.variables[name].get()
        return value

    @property
    def defining(self) -> dict[str, Any]:
        """The options that no variable sets, which tell the tasks of one benchmark apart."""
        return {name: self[name] for name in self.names if name not in self.variables}

    def usual(self) -> Benchmark:
        """The benchmark as it is when no variable is set."""
        return self._kind(**self.defining)

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self.variables.items()}

    @property
    def official(self) -> dict[str, Any]:
        """The official evaluator's value of each option whose default is another."""
        values = {name: field.metadata.get("official") for name, field in self.fields.items()}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def data_setting(self) -> Setting[Path | None] | None:
        return self.usual().data_setting() if self._kind.family else None

    @property
    def judge_setting(self) -> Setting[str | None] | None:
        kind = self._kind
        if kind.family is None or kind.published_judge is None:
            return None
        return settings.optional(f"{kind.family.upper()}_JUDGE_MODEL", str, f"The judge of {kind.title} alone.")

    def _variable(self, field: dataclasses.Field[Any]) -> Setting[Any]:
        about = field.metadata
        name = f"{about['prefix'] or self._kind.family}_{field.name}".upper()
        return Setting(name, about["parse"], field.default, about["help"])


def _checked(value: object, kind: Any, place: str) -> object:
    allowed = typing.get_args(kind) if typing.get_origin(kind) is Literal else (True, False) if kind is bool else None
    if allowed is not None and value not in allowed:
        raise SetupError(f"{place} is {value!r}, but must be one of {', '.join(map(repr, allowed))}.")
    return value
