"""The rows and columns that the estimators read."""
