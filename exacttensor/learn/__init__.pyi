# The public names. Each is imported on first use; type checkers and editors read them here.
from .black_box import approximate as approximate
from .estimators import KarhunenLoeve as KarhunenLoeve
from .estimators import LowRankClassifier as LowRankClassifier
from .estimators import TreeDensity as TreeDensity
from .estimators import TreeRegressor as TreeRegressor
