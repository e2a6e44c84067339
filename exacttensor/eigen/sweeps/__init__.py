"""The local eigenproblem of an alternating sweep."""
