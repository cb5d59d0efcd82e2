"""The file format, and the library of files that is also the cache of fits."""
