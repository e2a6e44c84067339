"""One-dimensional bases: symbolic forms, exact matrices, stable evaluation."""
