"""Consensus on labels, by Dawid and Skene's model."""

import numpy as np

from trueward.models.crowd import calibration, incremental_em, lapses, shrinkage
from trueward.models.crowd.agreement import alpha_of_counts
from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices
from trueward.models.crowd.categorical import CategoricalConsensus
from trueward.models.crowd.label_switching import (
    Evidence,
    Naming,
    NamingLikelihood,
    common_classes,
    rarity,
)
from trueward.models.crowd.likelihood import SUBTYPES
from trueward.models.crowd.reputation import FLAGS, Reputations, cohens_kappa
from trueward.models.crowd.votes import Votes, as_shares

_PRIOR_IN_TASKS = 10.0
_ANCHOR_PER_TASK, _PASSES_AFTER_ANCHORING = 3.0, 5
_PULL_ON_SKILL = 0.25  # A full pull is no more accurate, and hides experts from assignment.
_ANCHOR_PER_PULL = 0.4  # Data too thin to tell workers apart say little of the classes' shares.
_PULL_OF_EQUALS = 200.0
_WIDEST_WITH_SUBTYPES = 16
_MANY_TASKS, _NEARLY_CONVERGED = 50_000, 2e-3  # The last passes are dear, and change few labels.
_REPORTS_OF_A_TASK, _REPORTS_OF_A_WORKER = 2.75, 60  # That subtypes need.


class DawidSkene(CategoricalConsensus):
    """Dawid and Skene's model of labels, fitted by incremental EM.

    Each task has a hidden true class z, which is class k with probability p[k]. Each worker w has
    a confusion matrix e[w], where e[w][k, l] is the chance that they report l when the truth is k.
    Given the truth, reports are independent, so for a task with reports y[w]:

        P(z = k | y) ∝ p[k] * prod(e[w][k, y[w]] for each worker w who answered it)

    EM alternates between this posterior and the rates that it implies. These differ from the paper:

    - With two classes and enough reports, each class has three hidden subtypes, and a worker has
      rates for each (Li and others). So some tasks can mislead some workers together.
    - Otherwise a matrix is shrunk towards one skill: the worker knows the answer with that chance,
      and else guesses by their habits (Hovy and others).
    - Workers are taken to be alike as far as luck explains their differences, and a class that
      the fit loses is held near its share of the reports; see `shrinkage`.
    - A report counts for less in a ring, or in one of its worker's `lapses`.
    - A task's result uses rates that leave the task itself out, and is then calibrated. Outcomes
      may outweigh agreement; see `calibration`.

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

        Y. Li, B. Rubinstein and T. Cohn. Exploiting worker correlation for label aggregation in
        crowdsourcing. ICML 2019.

        D. Hovy, T. Berg-Kirkpatrick, A. Vaswani and E. Hovy. Learning whom to trust with MACE.
        NAACL 2013.
    """

    has_text_answers = prior_can_overturn = True
    _passes_per_global_update, _most_passes = 10, 30

    def __init__(self, stored: Arrays | None = None) -> None:
        super().__init__(stored)
        view = self.view
        if len(view.classes) == 3:  # The first release kept no anchor, nor what workers said.
            self.arrays = self.arrays._replace(classes=np.pad(view.classes, ((0, 1), (0, 0))))
        if len(view.reports) and not view.said.any():
            self.arrays = self.arrays._replace(said=Votes.of(view).by_worker().astype(np.int32))

    def reputations(self) -> Reputations:
        view = self.view
        found = cohens_kappa(view, (view.tasks["counted"] == 0)[view.reports["task"]])
        found.flag[:] *= not view.totals[0]["by_vote"]
        found.flag[view.workers["discount"] > 0] = FLAGS.index("declining")
        return found

    def peer_agreement(self) -> Floats:
        task, label = (self.view.reports[name].astype(np.intp) for name in ("task", "value"))
        same, sizes = lapses.votes_by_task(self.view)[task, label], self.view.tasks["reports"]
        return np.asarray((same - 1) / np.where(sizes > 1, sizes - 1, np.nan)[task])

    def alpha(self) -> float | None:
        votes = lapses.votes_by_task(self.view).astype(float)
        return alpha_of_counts(votes, np.arange(self.width), self.distance)

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        """The chance that each label is right."""
        credit, is_checked = np.empty((2, len(reports)))
        incremental_em.credit_for(self.arrays, reports, credit, is_checked)
        return credit, is_checked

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
        if view.totals[0]["subtypes"] > 1:  # They blur the shares, which the labels keep apart.
            labels = view.belief[view.tasks["reports"] > 0].argmax(axis=1)
            counts = np.bincount(labels, minlength=self.width)[common] + 1e-6
        likelihood = NamingLikelihood(rates, counts / counts.sum(), counts.sum(), evidence)
        naming = likelihood.naming(trust_prior=self.trust_prior)
        source[common] = common[naming.source]
        return naming._replace(source=source)

    def _insert(self, tasks: Indices, workers: Indices, answers: Floats) -> None:
        incremental_em.insert(self.arrays, self._index, tasks, workers, answers, self._scratch())

    def _start(self) -> None:
        self.arrays.totals["anchor"] = 0
        self._note_rare_classes()
        self._pull_workers_together(self._agreement())
        self._start_from_votes()

    def _start_from_votes(self) -> None:
        incremental_em.believe_votes(self.arrays)
        self._choose_subtypes(afresh=True)
        self._recount()

    def _learn(self, tasks: Indices) -> None:
        incremental_em.refresh(self.arrays, tasks, self._prior_counts(), False, self._scratch())

    def _decide(self, tasks: Indices) -> None:
        incremental_em.refresh(self.arrays, tasks, self._prior_counts(), True, self._scratch())

    def _fit_globals(self, sample: Indices) -> None:
        self._note_rare_classes()
        self._anchor_lost_classes(sums := self._agreement())
        source, self.arrays.totals[0]["overturned"], _ = self.naming()
        if any([self._permute_classes(source), self._choose_subtypes()]):
            self._recount()
        self.arrays.totals["shared_error"] = calibration.shared_error(self.arrays, sample)
        if any([self._discount_lapses(), self._weigh_outcomes()]):
            self._recount()
        self._pull_workers_together(sums)
        self._calibrate()

    def _agreement(self) -> shrinkage.Agreement:
        return shrinkage.Agreement.of(view := self.view, lapses.votes_by_task(view))

    def _pull_workers_together(self, sums: shrinkage.Agreement) -> None:
        """Not where agreement hides much: as outcomes may show, or in a busy panel that differs.

        Nor in a crowd that is mostly wrong: without subtypes, the pull is towards knowing.
        """
        view, (skill, lean) = self.view, shrinkage.pulls(sums, self._classes_in_use())
        is_unequal_panel = skill < _PULL_OF_EQUALS and calibration.is_busy_panel(view)
        totals = view.totals[0]
        is_inverted = totals["overturned"] and totals["subtypes"] == 1
        if is_unequal_panel or totals["unresolved_weight"] < 1 or is_inverted:
            skill = lean = 0
        view.totals["skill_pull"], view.totals["lean_pull"] = _PULL_ON_SKILL * skill, lean
        self._share_out_anchor()

    def _share_out_anchor(self) -> None:
        totals, shares = self.arrays.totals[0], as_shares(self.view.said.sum(axis=0))
        anchor = totals["anchor"] + _ANCHOR_PER_PULL * totals["skill_pull"]
        self.arrays.classes[3] = anchor * totals["unresolved_weight"] * shares

    def _anchor_lost_classes(self, sums: shrinkage.Agreement) -> None:
        """The anchor does not grow with the project, so one that an early fit needed fades."""
        view, anchor = self.view, _ANCHOR_PER_TASK * np.count_nonzero(self.view.tasks["counted"])
        is_due, classes = anchor > 2 * view.totals[0]["anchor"], self._classes_in_use()
        if is_due and shrinkage.has_lost_a_class(sums, classes, view.classes[0], self.prior):
            view.totals["anchor"] = anchor
            self._share_out_anchor()
            self._start_from_votes()
            for _ in range(_PASSES_AFTER_ANCHORING):
                self._learn(np.arange(len(view.tasks)))

    def _classes_in_use(self) -> float:
        return float((1 - self.arrays.classes[2]).sum())

    def _discount_lapses(self) -> bool:
        view = self.view
        by_peers = not calibration.is_correlated_panel(view)  # There, to part may be to be right.
        discounts, view.workers["discount"] = lapses.find_discounts(view, by_peers=by_peers)
        has_changed = not np.array_equal(view.reports["discount"], discounts)
        if has_changed:
            view.reports["discount"] = discounts
        return has_changed

    def _weigh_outcomes(self) -> bool:
        """The weight only falls until a refit, as the fall hides the bias that called for it."""
        view = self.view
        weight = calibration.unresolved_weight(view) if len(calibration.gold_tasks(view)) else 1
        has_fallen = bool(weight < view.totals[0]["unresolved_weight"] / 2)
        if has_fallen:
            view.totals["unresolved_weight"] = weight
        return has_fallen

    def _calibrate(self) -> None:
        view, totals = self.view, self.arrays.totals[0]
        totals["by_vote"], totals["slope"] = calibration.needs_a_vote(view), 1
        totals["misleading"] = calibration.misleading_share(view)
        if len(gold := calibration.some_gold(view)):
            totals["misleading"] = 0
            self._decide(gold)
            totals["slope"], totals["misleading"] = calibration.fit_to_outcomes(view, gold)
            self._decide(gold)

    def _has_converged(self) -> bool:
        totals = self.arrays.totals[0]
        is_large = totals["tasks"] >= _MANY_TASKS and totals["subtypes"] == 1
        is_close = totals["moved"] <= _NEARLY_CONVERGED * totals["tasks"]
        return bool(is_large and is_close) or super()._has_converged()

    def _permute_classes(self, source: Indices) -> bool:
        """Take what was believed of class `source[k]` to be true of class `k`."""
        if (source == np.arange(self.width)).all():
            return False
        view = self.view
        by_class = view.subtypes.reshape(len(view.tasks), self.width, -1)
        view.belief[:], by_class[:] = view.belief[:, source], by_class[:, source]
        return True

    def _choose_subtypes(self, *, afresh: bool = False) -> bool:
        a, subtypes = self.arrays, SUBTYPES if self._can_have_subtypes() else 1
        if subtypes == a.totals[0]["subtypes"] and (subtypes == 1 or not afresh):
            return False
        a.totals["subtypes"], states = subtypes, subtypes * self.width
        self.arrays = a._replace(
            confusion=np.zeros((len(a.confusion), states)),
            seen=np.zeros((len(a.seen), states)),
            subtypes=np.zeros((len(a.tasks), states * (subtypes > 1)), np.float32),
            subtype_tasks=np.zeros((1, states)),
        )
        if subtypes > 1:
            self.view.subtypes[:] = incremental_em.first_subtypes(self.view.belief, subtypes)
        return True

    def _can_have_subtypes(self) -> bool:
        """Two classes do, even beside typos. With few reports, one would swallow the other."""
        view = self.view
        are_two = self.width <= _WIDEST_WITH_SUBTYPES and (view.classes[2] == 0).sum() <= 2
        of_task = len(view.reports) / (np.count_nonzero(view.tasks["reports"]) or 1)
        of_worker = np.square(view.workers["reports"]).sum() / max(len(view.reports), 1)
        return bool(are_two and of_task >= _REPORTS_OF_A_TASK and of_worker >= _REPORTS_OF_A_WORKER)

    def _recount(self) -> None:
        """Make the counts afresh, after a change in the beliefs or in how they are counted."""
        view = self.view
        for counts in (view.confusion, view.seen, view.classes[0], view.subtype_tasks):
            counts.fill(0)
        for records in (view.workers, view.totals):
            records["count"] = records["credit"] = 0
        incremental_em.count_all(self.arrays, self._scratch())

    def _note_rare_classes(self) -> None:
        self.arrays.classes[2] = rarity(self.view.said.sum(axis=0) + 1.0)

    def _confusion(self) -> Floats:
        """The crowd's counts, by reported class and true class."""
        view = self.view
        workers, said = np.nonzero(view.rows)
        by_state = np.zeros((self.width, view.confusion.shape[1]))
        np.add.at(by_state, said, view.confusion[view.rows[workers, said] - 1])
        return np.asarray(by_state.reshape(self.width, self.width, -1).sum(axis=2))

    def _prior_counts(self) -> Floats:
        counts = np.ones(self.width) if self.prior is None else 1 + _PRIOR_IN_TASKS * self.prior
        return np.asarray(counts + self.arrays.classes[3])

    def _scratch(self) -> Floats:
        return np.empty((incremental_em.SCRATCH_ROWS, self.arrays.seen.shape[1]))
