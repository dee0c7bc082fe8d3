"""One search for every kernel method, ours included: the same settings, on the same folds."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.papers.product import treegraft
from benchmarks.papers.rivals.kernels import Setting
from benchmarks.papers.trial import Learner, Problem, join
from core.evaluation.folds import deal_labels
from core.evaluation.held_out import cross_predict
from core.evaluation.metrics import auc_terms
from core.methods.cdv.tuning import DEFAULT_COUPLING
from core.numerics.arrays import Floats

KernelMethod = Callable[[Problem, Setting], Floats]


def grid(problem: Problem) -> list[Setting]:
    """Return the settings to try, with the default first."""
    gamma = 0.5 / float(join([problem.target, *problem.sources]).x.var(axis=0).sum())
    return [Setting(cost, gamma * sharper) for cost in (1.0, 10.0) for sharper in (1, 5)]


def tuned(method: KernelMethod) -> Learner:
    """Tune by accuracy, then AUC, in five folds of the target's rows. The sources are always in training."""

    def learn(problem: Problem) -> Floats:
        y = problem.target.y
        folds = deal_labels(y, problem.seed)

        def quality(setting: Setting) -> tuple[float, float]:
            scores = cross_predict(
                problem.target, folds, lambda rows, x: method(replace(problem, target=rows, x=x), setting)
            )
            return float((scores.argmax(axis=1) == y).mean()), auc_terms(y, scores)[0]

        return method(problem, max(grid(problem), key=quality))

    return learn


def untuned(method: KernelMethod) -> Learner:
    return lambda problem: method(problem, grid(problem)[0])


def our_svm(method: str) -> KernelMethod:
    """`cdv` or `cdv-cvm` with its own tuning and scaling switched off, so that it has the others' kernel."""
    return lambda problem, setting: treegraft(
        method, C=setting.cost, kernel_gamma=setting.gamma, coupling=DEFAULT_COUPLING, standardize=False
    )(problem)
