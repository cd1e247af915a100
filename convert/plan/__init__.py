"""Work out the whole build from headers and configs, and refuse what cannot work."""
