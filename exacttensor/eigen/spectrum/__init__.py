"""Many levels at once, in bases that are contracted along two chains and shared by all the states."""
