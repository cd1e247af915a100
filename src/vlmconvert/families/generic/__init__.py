"""The form in which GenAI runs a model that it has no code for."""
