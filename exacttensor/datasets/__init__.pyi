# The public names. Each is imported on first use; type checkers and editors read them here.
from .table import read_table as read_table
