"""Which files of a Hub repository make up each config and split, by the Hub's documented rules."""

import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from odvs.errors import InputError
from odvs.names import listed, quoted, suggestion
from odvs.sources.locations.patterns import PathPattern, data_files, select

Splits = dict[str, list[str]]
Choice = TypeVar("Choice")

# The branch on which the Hub keeps its own Parquet copy, as CONFIG/SPLIT/0000.parquet.
CONVERTED = "refs/convert/parquet"

# Of a large dataset it converts only the first 5 GB, and then calls the folder partial-SPLIT.
_PARTIAL = re.compile(r"[^/]+/(partial-[^/]+)/\d{4,}\.parquet")
# A split with more files than one folder may hold goes on in SPLIT-part1.
_PART = re.compile(r"-part\d+$")

_KEYWORDS = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test|testing|eval|evaluation",
}
_SHARD = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*")
_NOT_DATA = re.compile(r"(config|dataset_infos?|dataset_dict)\.json|dummy_data\.zip")


class _Split(BaseModel, defer_build=True):
    """One split in a dataset card, with the globs of its files."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    split: str
    path: str | list[str]


class _Config(BaseModel, defer_build=True):
    """One config in a dataset card: a named subset of the dataset, and where its files are."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    config_name: str = "default"
    data_dir: str | None = None
    data_files: str | list[str] | list[_Split] | dict[str, str | list[str]] | None = None


class HubLayout:
    """The configs and splits of a dataset on the Hub, by its card or by the names of its files."""

    def __init__(
        self, repository: str, card: Mapping[str, Any], paths: Collection[str], converted: bool
    ) -> None:
        self._repository, self._paths = repository, paths
        # A commit of the Hub's copy can also be named by its hash.
        converted = converted or any(map(_PARTIAL.fullmatch, paths))
        self._configs = _folder_configs(paths) if converted else _card_configs(card, repository)

    def files(self, config: str | None, split: str | None) -> list[str]:
        """Return the paths of one split of one config.

        A name may be left out only where there is no choice.
        """
        splits = self._splits(_choose("config", config, self._configs, self._repository))
        if not splits:
            raise InputError(
                f"{self._repository} has no data file that ODVS reads.",
                f"If the Hub has converted it to Parquet, add ?revision={CONVERTED}.",
            )
        if split not in splits and f"partial-{split}" in splits:
            raise _partial_error(self._repository, f"partial-{split}")
        if not (files := _choose("split", split, splits, self._repository)):
            raise InputError(
                f"The card of {self._repository} names no existing data file for that split.",
                "Name the files in the URI, as in hf_hub://owner/name/data/*.parquet.",
            )
        return files

    def mixed(self, files: Collection[str]) -> list[str]:
        """Return the splits that these files come from, or nothing if one split has them all."""
        touched: dict[str, set[str]] = {}
        for name, config in self._configs.items():
            for split, members in self._splits(config).items():
                if shared := set(members).intersection(files):
                    touched[f"{name}/{split}" if len(self._configs) > 1 else split] = shared
        everything = set().union(*touched.values())
        return [] if everything in touched.values() else list(touched)

    def _splits(self, config: _Config) -> Splits:
        """Return the paths of each split of a config."""
        folder, given = _tidy(config.data_dir or ""), config.data_files
        if not given:
            visible = PathPattern.of_folder(folder).select(self._paths).files
            return _splits_by_name([path for path in visible if _may_be_data(path)], folder)
        if isinstance(given, dict):
            patterns = given
        elif declared := [item for item in given if isinstance(item, _Split)]:
            patterns = {item.split: item.path for item in declared}
        else:
            patterns = {"train": given if isinstance(given, str) else list(map(str, given))}
        return {split: self._matching(folder, globs) for split, globs in patterns.items()}

    def _matching(self, folder: str, globs: str | list[str]) -> list[str]:
        """Return the data files that a card's globs match below a folder, in the globs' order."""
        files: list[str] = []
        for glob in [globs] if isinstance(globs, str) else globs:
            # In a card, `**.csv` descends into folders.
            text = re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", _tidy(f"{folder}/{glob}"))
            matched = list(select(text, self._paths).files)
            files += matched if text in matched else data_files(list(filter(_may_be_data, matched)))
        return list(dict.fromkeys(files))


def unreadable_card(repository: str) -> InputError:
    """Build the error for a dataset card whose configs cannot be parsed."""
    return InputError(
        f"The configs in the README.md of {repository} cannot be read.",
        "Name the files in the URI, as in hf_hub://owner/name/data/*.parquet.",
    )


def refuse_partial(repository: str, files: Collection[str], asked: str) -> None:
    """Refuse files that are only the first part of a split in the Hub's Parquet copy.

    They pass if the split or path that was `asked` for says `partial-` itself.
    """
    if not re.search(r"(^|/)partial-", asked):
        for found in filter(None, map(_PARTIAL.fullmatch, files)):
            raise _partial_error(repository, _PART.sub("", found[1]))


def _card_configs(card: Mapping[str, Any], repository: str) -> dict[str, _Config]:
    """Return the configs that a dataset card declares, by name, or else one default config."""
    given = card.get("configs")
    # Older cards list bare names there, for a loading script.
    if not given or (isinstance(given, list) and not any(isinstance(c, dict) for c in given)):
        return {"default": _Config()}
    try:
        configs = TypeAdapter(list[_Config]).validate_python(given)
    except ValidationError:
        raise unreadable_card(repository) from None
    return {config.config_name: config for config in configs}


def _partial_error(repository: str, name: str) -> InputError:
    """Build the error for a split of which the Hub has converted only the first part."""
    return InputError(
        f"The Hub's Parquet copy of {repository} has only the first part of the split "
        f"{quoted(name.removeprefix('partial-'))}, about 5 GB.",
        f"Read the dataset's own files, or ask for that part with split={name}.",
    )


def _folder_configs(paths: Collection[str]) -> dict[str, _Config]:
    """Return the configs of the Hub's Parquet copy, whose folders are named CONFIG/SPLIT."""
    folders: dict[str, Splits] = {}
    for folder in sorted({posixpath.dirname(path) for path in paths if path.count("/") == 2}):
        config, split = folder.split("/")
        folders.setdefault(config, {}).setdefault(_PART.sub("", split), []).append(folder)
    configs = {name: _Config(data_files=dict(splits)) for name, splits in folders.items()}
    return configs or {"default": _Config()}


def _splits_by_name(paths: list[str], folder: str) -> Splits:
    """Group files into splits by their names, for a config that does not list its files.

    Numbered shards name their splits; else folders do; else file names; else all is `train`.
    """
    inner = {path: posixpath.relpath(f"/{path}", f"/{folder}") for path in paths}
    splits: Splits = {}
    for path in paths:
        if shard := _SHARD.fullmatch(inner[path]):
            splits.setdefault(shard[1], []).append(path)
    for part in (posixpath.dirname, posixpath.basename):
        if splits:
            break
        for split, words in _KEYWORDS.items():
            word = re.compile(rf"(^|[-._ 0-9/])({words})($|[-._ 0-9/])")
            if members := [path for path in paths if word.search(part(inner[path]))]:
                splits[split] = members
    return splits or ({"train": paths} if paths else {})


def _choose(what: str, wanted: str | None, choices: dict[str, Choice], repository: str) -> Choice:
    """Return the config or split called `wanted`, or the only one if none is named, or refuse."""
    if wanted in choices:
        return choices[wanted]
    if wanted is None and len(choices) == 1:
        return next(iter(choices.values()))
    if wanted is None:
        raise InputError(
            f"{repository} has several {what}s: {listed(choices, 50)}.",
            f"Choose one with {what}=NAME, as in hf_hub://{repository}?{what}={next(iter(choices))}",
        )
    raise InputError(
        f"{repository} has no {what} {quoted(wanted)}.",
        f"{suggestion(wanted, choices)}Its {what}s are {listed(choices, 50)}.",
    )


def _may_be_data(path: str) -> bool:
    """Tell whether a path is none of the metadata files that `datasets` keeps beside data."""
    return not _NOT_DATA.fullmatch(posixpath.basename(path))


def _tidy(path: str) -> str:
    """Drop the empty and `.` segments of a path."""
    return "/".join(name for name in path.split("/") if name not in ("", "."))
