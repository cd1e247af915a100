"""Real builds and validations of the small LLaVA, and the JSON that they put out."""

import json
import shutil
from functools import cached_property

from PIL import Image

import vlmconvert
from tests.released import RECORD
from tests.released.interface import output_of

LOCAL_PATHS = ("--set", "source.model=checkpoint", "--set", "source.base=checkpoint", "--set", "quality.probes=probes")
CARD = "---\nlicense: other\nlicense_name: small\nlicense_link: https://example.com/licence\n---\n"


class Workspace:
    """A folder with the stored recipes and the files that they name. Each build is made once, when it is needed."""

    def __init__(self, folder, checkpoint):
        self.folder = folder
        shutil.copytree(checkpoint, folder / "checkpoint")
        (folder / "checkpoint" / "README.md").write_text(CARD)
        (folder / "probes").mkdir()
        Image.new("RGB", (64, 64), "red").save(folder / "probes" / "red.png")
        (folder / "probes" / "probes.csv").write_text("image,prompt\nred.png,What colour is it?\n")
        shutil.copy(RECORD / "recipe-1.yaml", folder)
        shutil.copy(RECORD / "matrix-1.yaml", folder)

    def json_of(self, *arguments, status=0):
        return json.loads(output_of(*arguments, "--format", "json", status=status, folder=self.folder))

    def read(self, path):
        return json.loads((self.folder / path).read_text("utf-8"))

    @cached_property
    def recipe_table(self):
        return self.json_of("build", "recipe-1.yaml", "-o", "model")

    @cached_property
    def matrix_table(self):
        return self.json_of("build", "matrix-1.yaml", "-o", "models", "--checks", "static", status=2)

    @property
    def model(self):
        return self.folder / self.recipe_table["builds"][0]["directory"]

    def variant(self, device):
        directories = {build["name"]: build["directory"] for build in self.matrix_table["builds"]}
        return self.folder / directories[f"matrix-1-{device}-default"]

    @cached_property
    def searched(self):
        """Only a search has trials."""
        quality = {"max_kl": 100, "probes": self.folder / "probes", "answer_tokens": 4}
        overrides = {"matrix": None, "publish": None, "submodels.language.weights": "auto", "quality": quality}
        return vlmconvert.build(self.folder / "matrix-1.yaml", self.folder / "searched", overrides=overrides)


def _compared(workspace):
    # A missed floor brings the swaps.
    comparison = ("--against", "checkpoint", "--probes", "probes", "--max-kl", "0.000000001")
    return workspace.json_of("validate", workspace.model, "--run", *comparison, status=1)


QUICK_OUTPUTS = {
    "build of one recipe": lambda w: w.recipe_table,
    "build of a matrix": lambda w: w.matrix_table,
    "validate": lambda w: w.json_of("validate", w.model, "--memory", "1MB", status=1),
    "validate of several": lambda w: w.json_of("validate", w.model, "./absent", status=2),
    "vlmconvert.json": lambda w: w.read(w.model / "vlmconvert.json"),
    "runtime_properties.json for a GPU": lambda w: w.read(w.model / "runtime_properties.json"),
    "runtime_properties.json for an NPU": lambda w: w.read(w.variant("npu") / "runtime_properties.json"),
    "static/shapes.json": lambda w: w.read(w.variant("npu") / "static" / "shapes.json"),
}
SLOW_OUTPUTS = {
    "validate --run --against": _compared,
    "Report.to_dict() after a search": lambda w: json.loads(json.dumps(w.searched.report.to_dict())),
}
OUTPUTS = QUICK_OUTPUTS | SLOW_OUTPUTS


def fields_of(value, path=()):
    """The dotted path of each field. A list's items count as the list."""
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, path)}
    fields = set()
    for key, inner in value.items() if isinstance(value, dict) else ():
        inner_path = (*path, "*" if path == ("files",) else key)  # a model's files depend on its checkpoint
        fields |= {".".join(inner_path), *fields_of(inner, inner_path)}
    return fields


def settings_of(section, prefix=""):
    """A recipe's values by dotted key."""
    settings = {}
    for key, value in section.items():
        settings |= settings_of(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return settings


def default_settings(workspace, device):
    settings = settings_of(workspace.read(workspace.variant(device) / "vlmconvert.json")["recipe"])
    del settings["toolchain.transformers"]  # it follows the installed libraries
    return settings
