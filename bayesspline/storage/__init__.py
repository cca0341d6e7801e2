"""Files that hold a fitted model as data alone."""

# That of all the stored trees. One that states none is of version 1.
FORMAT_VERSION = 2
