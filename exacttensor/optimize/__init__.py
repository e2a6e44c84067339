"""First-order optimisers on lists of arrays, in any floating arithmetic."""
