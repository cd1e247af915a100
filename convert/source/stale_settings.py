"""Settings that name a class or a module where it can no longer be found."""

import re
from collections.abc import Collection
from typing import Any

Json = dict[str, Any]
_CLASS_KEYS = ("processor_class", "image_processor_type", "video_processor_type")
_PIXEL_RANGE = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}


def without_removed_classes(settings: Json, known: set[str]) -> Json:
    """Without the name of a class, transformers takes the family's own."""
    settings = {
        key: without_removed_classes(value, known) if isinstance(value, dict) and key.endswith("_processor") else value
        for key, value in settings.items()
        if key not in _CLASS_KEYS or str(value).removesuffix("Fast") in known or str(value) in known
    }
    # Qwen2.5-VL's own image processor, which early fine-tunes name, kept its limits under these keys.
    if isinstance(size := settings.get("size"), dict) and size.keys() & _PIXEL_RANGE.keys():
        settings["size"] = {_PIXEL_RANGE.get(key, key): value for key, value in size.items()}
        settings["size"] |= {edge: settings[key] for key, edge in _PIXEL_RANGE.items() if settings.get(key)}
    return settings


def with_local_code(settings: Json, files: Collection[str]) -> Json:
    """Trainers save `maker/model--module.Class`, which would fetch the newest module though a copy is at hand."""

    def local(reference: Any) -> Any:
        if isinstance(reference, list):
            return list(map(local, reference))
        match = re.fullmatch(r".+--((\w+)\.\w+)", str(reference))
        return match[1] if match and f"{match[2]}.py" in files else reference

    if not isinstance(auto_map := settings.get("auto_map"), dict):
        return settings
    return settings | {"auto_map": {key: local(reference) for key, reference in auto_map.items()}}
