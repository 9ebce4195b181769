def shared_slowdown(exposed_share, width):
    """`Parts.slowdown` when `width` units share traffic that takes `exposed_share` of an iteration."""
    return tuple(exposed_share * down / (width - down) for down in range(1, width))
