"""The grid of tiles that InternVL's way of cutting an image chooses."""

from vlmconvert.families._imaging import single
from vlmconvert.families._size import Size


def nearest_grid(size: Size, edge: int, counts: range, *, genai: bool) -> Size:
    """The nearest in aspect. Of two as near, the larger wins if the image fills half of it."""
    real = single if genai else float
    aspect = real(size.width / size.height)

    def distance(grid: Size) -> float:
        return abs(real(aspect - real(grid.width / grid.height)))

    grids = [Size(across, count // across) for count in counts for across in range(1, count + 1) if not count % across]
    best = grids[0]
    for grid in grids:
        half_filled = size.width * size.height > edge**2 * grid.width * grid.height / 2
        if distance(grid) < distance(best) or (distance(grid) == distance(best) and half_filled):
            best = grid
    return best
