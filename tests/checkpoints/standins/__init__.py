"""Stand-ins for model classes that only their makers' repositories hold.

Each has the attributes that optimum-intel's exporter touches and nothing more. They prove our
handling of the family, not the makers' code.
"""
