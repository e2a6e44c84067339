# The public names. Each is imported on first use; type checkers and editors read them here.
from .boundedness import unbounded_reason as unbounded_reason
from .certificate import Certificate as Certificate
from .galerkin import galerkin_minimum as galerkin_minimum
from .galerkin import lowest_eigenvalue as lowest_eigenvalue
from .prove import certify as certify
