def from_array(values):
    """A layer that is already in memory."""
    return lambda window: values[window.slices]
