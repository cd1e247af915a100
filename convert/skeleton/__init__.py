"""A graph apart from its weights, which is how a submodel travels from its exporter to the writer."""
