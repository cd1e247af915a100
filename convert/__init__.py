"""From recipe to checked directory: plain functions over a frozen plan."""
