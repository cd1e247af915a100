"""What NNCF and OpenVINO themselves write for optimum-cli's uncompressed export. No code of ours takes part."""

import re


def compressed_by_nncf(export, folder, submodels, planned):
    """`planned` are a recipe's settings, by the names of the `submodels`."""
    import nncf
    import openvino

    folder.mkdir()
    for part in submodels:
        settings = planned[part.name]
        mode = settings["weights"]
        if mode.startswith("int"):
            mode += "_sym" if settings["symmetric"] else "_asym"
        model = openvino.Core().read_model(export / part.xml)
        options = {key: settings[key] for key in ("group_size", "ratio") if key in settings}
        if part.is_table and settings["weights"] != "int8":
            options["all_layers"] = True
        if part.weightless_nodes:
            names = [node.get_friendly_name() for node in model.get_ops()]
            ignored = [name for name in names if re.search(part.weightless_nodes, name)]
            options["ignored_scope"] = nncf.IgnoredScope(names=ignored)
        model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode(mode), **options)
        openvino.save_model(model, folder / part.xml, compress_to_fp16=False)
    return folder
