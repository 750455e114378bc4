"""Consensus on labels, by Dawid and Skene's model."""

import numpy as np

from trueward.models.crowd import incremental_em
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.categorical import CategoricalConsensus
from trueward.models.crowd.label_switching import (
    Evidence,
    Naming,
    NamingLikelihood,
    common_classes,
    rarity,
)
from trueward.models.crowd.reputation import Reputations, cohens_kappa

_PRIOR_IN_TASKS = 10.0


class DawidSkene(CategoricalConsensus):
    """Dawid and Skene's model of labels, fitted by incremental EM.

    Each task has a hidden true class z, which is class k with probability p[k]. Each worker w has
    a confusion matrix e[w], where e[w][k, l] is the chance that they report l when the truth is k.
    Given the truth, reports are independent, so for a task with reports y[w]:

        P(z = k | y) ∝ p[k] * prod(e[w][k, y[w]] for each worker w who answered it)

    EM alternates between this posterior and the rates that it implies. Three things differ from
    the paper. A confusion matrix is shrunk towards one accuracy for its worker, and that towards
    the crowd's. A task's result uses rates that leave the task itself out. And the posterior is
    tempered by the correlation between workers' errors.

    Args:
        stored: The arrays of a saved model. Without them it starts empty.

    Attributes:
        prior: The expected share of each class, or None. It counts as ten tasks.
        trust_prior: Whether the prior may overturn the majority; see `label_switching`.

    Examples:
        Three workers label four tasks. The last of them differs on two.

        >>> labels = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, 1]], float).ravel()
        >>> tasks, workers = np.divmod(np.arange(12), 3)
        >>> model = DawidSkene()
        >>> model.make_room(tasks=4, workers=3, reports=12, width=2, features=0)
        >>> _ = model.insert(tasks, workers, labels, times=np.zeros(12), arrivals=np.zeros(12))
        >>> model.fit()
        >>> model.estimates(np.arange(4)).argmax(axis=1).tolist()
        [0, 1, 1, 0]
        >>> int(model.reputations().accuracy.argmin())
        2

    References:
        A. P. Dawid and A. M. Skene. Maximum likelihood estimation of observer error-rates using
        the EM algorithm. Applied Statistics 28(1), 1979.

        R. M. Neal and G. E. Hinton. A view of the EM algorithm that justifies incremental, sparse,
        and other variants. Learning in Graphical Models, 1998.
    """

    has_text_answers = prior_can_overturn = True
    _passes_per_global_update = 10

    def reputations(self) -> Reputations:
        return cohens_kappa(self.view, self.are_late(self.view.reports))

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        """The chance that each label is right."""
        chosen = self.arrays.reports[reports]
        tasks, labels = self.arrays.tasks[chosen["task"]], chosen["value"].astype(np.intp)
        believed = self.arrays.belief[chosen["task"], labels]
        credit = np.where(tasks["outcome"] > UNKNOWN, tasks["outcome"] == labels + 1, believed)
        return credit, tasks["counted"] * 1.0

    def naming(self) -> Naming:
        view, source = self.view, np.arange(self.width)
        confusion = self._confusion()
        if np.count_nonzero(confusion.sum(axis=1) > 0.5) < 2:
            return Naming(source, overturns=False, disputed=False)
        common = common_classes(confusion.sum(axis=1))
        counts = view.classes[0, common] + 1e-6
        outcomes = np.where(view.tasks["reports"], view.tasks["outcome"], UNKNOWN) - 1
        evidence = Evidence.among(common, self.prior, outcomes, lambda t: view.belief[t][:, common])
        rates = (confusion[np.ix_(common, common)] / counts).T
        likelihood = NamingLikelihood(rates, counts / counts.sum(), counts.sum(), evidence)
        naming = likelihood.naming(trust_prior=self.trust_prior)
        source[common] = common[naming.source]
        return naming._replace(source=source)

    def _insert(self, tasks: Indices, workers: Indices, answers: Floats) -> None:
        incremental_em.insert(self.arrays, self._index, tasks, workers, answers, self._scratch())

    def _start(self) -> None:
        incremental_em.start(self.arrays, self._scratch())
        self._note_rare_classes()

    def _learn(self, tasks: Indices) -> None:
        incremental_em.refresh(self.arrays, tasks, self._prior_counts(), self._scratch())

    def _decide(self, tasks: Indices) -> None:
        incremental_em.decide(self.arrays, tasks, self._prior_counts(), self._scratch())

    def _fit_globals(self, sample: Indices) -> None:
        self._note_rare_classes()
        source, self.arrays.totals[0]["overturned"], _ = self.naming()
        if (source != np.arange(self.width)).any():
            self._permute_classes(source)
        incremental_em.measure_shared_error(self.arrays, sample)

    def warm_up(self) -> None:
        self._permute_classes(np.arange(self.width))

    def _permute_classes(self, source: Indices) -> None:
        incremental_em.permute_classes(self.arrays, source, self._scratch())

    def _note_rare_classes(self) -> None:
        self.arrays.classes[2] = rarity(self._confusion().sum(axis=1) + 1)

    def _confusion(self) -> Floats:
        """The crowd's counts, by reported class and true class."""
        view = self.view
        workers, said = np.nonzero(view.rows)
        confusion = np.zeros((self.width, self.width))
        np.add.at(confusion, said, view.confusion[view.rows[workers, said] - 1])
        return confusion

    def _prior_counts(self) -> Floats:
        return np.ones(self.width) if self.prior is None else 1 + _PRIOR_IN_TASKS * self.prior

    def _scratch(self) -> Floats:
        return np.empty((incremental_em.SCRATCH_ROWS, self.width))
