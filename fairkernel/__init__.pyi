# The one list of public names. Type checkers read it, and so does lazy_loader when the package is imported.

from . import bench as bench
from . import datasets as datasets
from . import integrations as integrations
from . import kernels as kernels
from . import plot as plot
from .assessment.assess import assess as assess
from .assessment.assess import assess_many as assess_many
from .assessment.auditing.audit import audit as audit
from .assessment.auditing.result import Audit as Audit
from .assessment.moments import GroupMoments as GroupMoments
from .assessment.report import Report as Report
from .assessment.shortcuts import demographic_parity_gap as demographic_parity_gap
from .assessment.shortcuts import demographic_parity_ratio as demographic_parity_ratio
from .assessment.shortcuts import equal_opportunity_gap as equal_opportunity_gap
from .assessment.shortcuts import equalized_odds_gap as equalized_odds_gap
from .assessment.slices.result import Slice as Slice
from .assessment.slices.worst import worst_slices as worst_slices
from .fairness.constraints import Constraints as Constraints
from .influence.reweigher import InfluenceReweigher as InfluenceReweigher
from .influence.scores import LogisticInfluence as LogisticInfluence
from .influence.scores import most_influential as most_influential
from .influence.weights import solve_weights as solve_weights
from .learners.scorers import gap_scorer as gap_scorer
from .lp.highs import InfeasibleError as InfeasibleError
from .lp.highs import SolverError as SolverError
from .postprocessing.postprocessor import FairPostprocessor as FairPostprocessor
from .postprocessing.score_repair import ScoreRepair as ScoreRepair
from .precompile import warmup as warmup
from .reduction.classifier import ExponentiatedGradient as ExponentiatedGradient
from .reduction.frontier import Frontier as Frontier
from .reduction.frontier import frontier as frontier
from .reduction.regressor import ExponentiatedGradientRegressor as ExponentiatedGradientRegressor
from .reduction.search import Solution as Solution
from .reduction.search import solve_reduction as solve_reduction
from .rules.cutoff_classifier import CutoffClassifier as CutoffClassifier
from .rules.offset_classifier import OffsetClassifier as OffsetClassifier
from .sampling.massage import massage as massage
from .sampling.resample import preferential_sample as preferential_sample
from .sampling.resample import uniform_sample as uniform_sample
from .sampling.reweigh import reweigh as reweigh
from .sampling.sampler import PreferentialSampler as PreferentialSampler
from .support.errors import FairnessWarning as FairnessWarning
from .support.threads import thread_limit as thread_limit

__version__: str
from .training.classifier import FairClassifier as FairClassifier
