"""Read a recipe as its writer meant it, or say where it is wrong."""
