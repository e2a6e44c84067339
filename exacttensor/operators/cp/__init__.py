"""An operator between CP functions, and its gradient."""
