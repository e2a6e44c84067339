"""The families of bases, one a file. The catalogue finds every class here that states a `name`."""
