"""A source as the plan knows it: its weights, its small files, and whether they are still the same."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.front_matter import licence_of
from vlmconvert.core.paths import stamp_of
from vlmconvert.core.repository import Folder, Repository
from vlmconvert.core.wording import listed
from vlmconvert.families import Carried, Family, Settings, Submodel, Values, family_of, family_with
from vlmconvert.kinds import NumberType
from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, PROCESSOR
from vlmconvert.modeldir.licences import is_licence_file, with_working_link
from vlmconvert.modeldir.model import PASSES_OFF

from .adapter.inspecting import Adapter
from .locating import read_json
from .older_form import NESTED_SETTINGS
from .packing import Packing
from .small_files import TEMPLATE_FILES
from .tensors import Tensor


@dataclass(frozen=True)
class Checkpoint:
    """A model's weights as they are stored, and the config that fits them."""

    files: tuple[str, ...]
    index: str | None
    tensors: tuple[Tensor, ...]
    config: dict[str, Any]
    notes: tuple[str, ...] = ()
    packing: Packing | None = None


@dataclass(frozen=True)
class Source:
    model: Repository
    base: Repository | None
    adapter: Adapter | None
    model_type: str
    is_openvino: bool
    stored: Checkpoint
    config: dict[str, Any]
    tensors: tuple[Tensor, ...]
    """Like `config`, those of the model to convert: with the adapter, if there is one."""
    small_files: dict[str, Repository]
    """Each with the repository that supplies it."""
    template: str | None
    notes: tuple[str, ...]
    stamps: dict[Path, str] = field(default_factory=dict)
    """Of each local file that decides the result, as it was planned with."""
    image_changes: dict[str, Any] = field(default_factory=dict)
    """What the recipe changes in the image settings."""
    carried: Carried | None = None
    """Set if the result takes the generic form."""
    context_length: int | None = None
    """Set if the result's is shorter than the source's."""

    @functools.cached_property
    def family(self) -> Family:
        return family_with(self.carried) if self.carried else family_of(self.model_type)

    @property
    def is_rewritten(self) -> bool:
        """Whether the model's weights have to be computed from the files, by a merge or by unpacking."""
        return bool(self.adapter or self.stored.packing)

    @property
    def dtype(self) -> NumberType:
        """The type that most weights are stored in."""
        counts: Counter[NumberType] = Counter()
        for tensor in self.stored.tensors:
            counts[tensor.dtype] += tensor.count
        return counts.most_common(1)[0][0]

    def owner_of(self, tensor: Tensor) -> Submodel:
        if self.is_openvino:
            return next(submodel for submodel in self.family.submodels if submodel.xml == tensor.file)
        return self.family.owner_of(tensor.name)

    def json(self, file: str) -> dict[str, Any]:
        data = read_json(self.small_files[file], file) if file in self.small_files else {}
        if file == PROCESSOR and data:
            # transformers 5 nests these settings, which must not outrank a file that was saved later.
            rank = self.repositories.index
            for key, own_file in NESTED_SETTINGS.items():
                if own_file in self.small_files and rank(self.small_files[own_file]) < rank(self.small_files[file]):
                    data.pop(key, None)
            if isinstance(data.get("image_processor"), dict):
                data["image_processor"] |= self.image_changes
        if file == PREPROCESSOR and data:
            data |= self.image_changes
        return data

    def settings(self, genai: bool) -> Settings:
        processor = Values(PROCESSOR, self.json(PROCESSOR))
        nested = processor.get("image_processor")
        preprocessor = Values(PREPROCESSOR, nested if isinstance(nested, dict) else self.json(PREPROCESSOR))
        if self.carried:
            preprocessor = self.carried.settings_with(self.image_changes)
        return Settings(Values(CONFIG, self.config), preprocessor, processor, genai)

    @property
    def repositories(self) -> list[Repository]:
        """The one that was saved last comes first."""
        adapter = self.adapter.repository if self.adapter else None
        return list(filter(None, (adapter, self.model, self.base)))

    @property
    def needed(self) -> list[tuple[Repository, list[str]]]:
        needed = []
        for repository in self.repositories:
            files = [file for file, supplier in self.small_files.items() if supplier is repository]
            if repository is self.model:
                files += self.stored.files
            if self.adapter and repository is self.adapter.repository:
                files += self.adapter.files
            needed.append((repository, files))
        return needed

    @property
    def licence_files(self) -> list[str]:
        return list(filter(is_licence_file, self.small_files))

    @property
    def local_licence(self) -> dict[str, Any]:
        """From a folder's card, which publishing will not have at hand."""
        if self.model.commit is None:
            with contextlib.suppress(OSError):
                return licence_of(self.model, 1 << 16)
        return {}

    @property
    def licence(self) -> dict[str, Any]:
        """From the model's card, or else from its base's. A link to a file that is not copied becomes an address."""
        for repository in filter(None, (self.model, self.base)):
            with contextlib.suppress(OSError, VlmconvertError):
                if licence := licence_of(repository, 1 << 16):
                    return with_working_link(licence, repository) if repository.commit else licence
        return {}

    @property
    def identity(self) -> list[object]:
        """Changes when the source does."""
        files = [[repository.commit, files] for repository, files in self.needed]
        return [
            files,
            list(self.stamps.values()),
            self.template,
            self.local_licence,
            self.image_changes,
            self.carried is not None,
            self.config.get(PASSES_OFF),
        ]

    def stamped(self, other_files: Iterable[Path] = ()) -> "Source":
        """With a stamp for each of its local files, and for other files that the build reads, that has none yet."""
        paths = list(other_files)
        for repository, files in self.needed:
            if isinstance(repository, Folder) and repository.commit is None:
                paths += [repository.path / file for file in (*files, *TEMPLATE_FILES)]
        return replace(self, stamps=self.stamps | {path: _stamp(path) for path in paths if path not in self.stamps})

    def refuse_if_changed(self) -> None:
        """A model made from two versions of its weights would pass every check."""
        if changed := [path for path, stamp in self.stamps.items() if _stamp(path) != stamp]:
            raise VlmconvertError(
                f"{listed(changed, most=3)} changed during the build. Any earlier output is unchanged.",
                "Build again when the training has stopped saving, or from a copy of the checkpoint.",
            )

    @contextlib.contextmanager
    def blamed_if_changed(self) -> Iterator[None]:
        """A source that changes can make any step fail, for what seems another cause."""
        self.refuse_if_changed()
        try:
            yield
        except Exception:
            self.refuse_if_changed()
            raise


def _stamp(path: Path) -> str:
    with contextlib.suppress(OSError):
        return stamp_of(path)
    return "absent"
