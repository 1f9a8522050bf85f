"""Measure and remove group bias in machine learning, on compiled kernels.

Names are loaded on first use, so importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "assessment.assess": ["assess", "assess_many"],
    "assessment.moments": ["GroupMoments"],
    "assessment.report": ["Report"],
    "assessment.shortcuts": [
        "demographic_parity_gap",
        "demographic_parity_ratio",
        "equal_opportunity_gap",
        "equalized_odds_gap",
    ],
    "learners.scorers": ["gap_scorer"],
    "reduction.classifier": ["ExponentiatedGradient"],
    "reduction.regressor": ["ExponentiatedGradientRegressor"],
    "rules.decisions": ["CutoffClassifier"],
    "fairness.constraints": ["Constraints"],
    "reduction.search": ["solve_reduction", "Solution"],
    "postprocessing.postprocessor": ["FairPostprocessor"],
    "reduction.frontier": ["frontier", "Frontier"],
    "influence.reweigher": ["InfluenceReweigher"],
    "influence.scores": ["LogisticInfluence", "most_influential"],
    "influence.weights": ["solve_weights"],
    "sampling.resample": ["preferential_sample", "uniform_sample", "massage"],
    "sampling.reweigh": ["reweigh"],
    "sampling.sampler": ["PreferentialSampler"],
    "support.threads": ["thread_limit"],
    "precompile": ["warmup"],
    "support.errors": ["FairnessWarning"],
    "lp.highs": ["InfeasibleError", "SolverError"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_SUBMODULES = ("datasets", "integrations", "kernels", "plot")

__all__ = list(_HOME_OF)

if TYPE_CHECKING:
    from fairkernel import datasets as datasets
    from fairkernel import kernels as kernels
    from fairkernel import plot as plot
    from fairkernel.assessment.assess import assess as assess
    from fairkernel.assessment.assess import assess_many as assess_many
    from fairkernel.assessment.moments import GroupMoments as GroupMoments
    from fairkernel.assessment.report import Report as Report
    from fairkernel.assessment.shortcuts import demographic_parity_gap as demographic_parity_gap
    from fairkernel.assessment.shortcuts import demographic_parity_ratio as demographic_parity_ratio
    from fairkernel.assessment.shortcuts import equal_opportunity_gap as equal_opportunity_gap
    from fairkernel.assessment.shortcuts import equalized_odds_gap as equalized_odds_gap
    from fairkernel.fairness.constraints import Constraints as Constraints
    from fairkernel.influence.reweigher import InfluenceReweigher as InfluenceReweigher
    from fairkernel.influence.scores import LogisticInfluence as LogisticInfluence
    from fairkernel.influence.scores import most_influential as most_influential
    from fairkernel.influence.weights import solve_weights as solve_weights
    from fairkernel.learners.scorers import gap_scorer as gap_scorer
    from fairkernel.lp.highs import InfeasibleError as InfeasibleError
    from fairkernel.lp.highs import SolverError as SolverError
    from fairkernel.postprocessing.postprocessor import FairPostprocessor as FairPostprocessor
    from fairkernel.precompile import warmup as warmup
    from fairkernel.reduction.classifier import ExponentiatedGradient as ExponentiatedGradient
    from fairkernel.reduction.frontier import Frontier as Frontier
    from fairkernel.reduction.frontier import frontier as frontier
    from fairkernel.reduction.regressor import ExponentiatedGradientRegressor as ExponentiatedGradientRegressor
    from fairkernel.reduction.search import Solution as Solution
    from fairkernel.reduction.search import solve_reduction as solve_reduction
    from fairkernel.rules.decisions import CutoffClassifier as CutoffClassifier
    from fairkernel.sampling.resample import massage as massage
    from fairkernel.sampling.resample import preferential_sample as preferential_sample
    from fairkernel.sampling.resample import uniform_sample as uniform_sample
    from fairkernel.sampling.reweigh import reweigh as reweigh
    from fairkernel.sampling.sampler import PreferentialSampler as PreferentialSampler
    from fairkernel.support.errors import FairnessWarning as FairnessWarning
    from fairkernel.support.threads import thread_limit as thread_limit
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*_HOME_OF, *_SUBMODULES, "__version__"]
