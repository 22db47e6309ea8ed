"""Budgets for a study that gives none: round by round, which methods run on, and with what.

Every decision follows from the stored rows alone. So a study that is run again retraces its rounds without measuring.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.cost.ranking import amount, leaders
from langbench_standard.studies.wording import listed

if TYPE_CHECKING:
    import pandas as pd

Runs = dict[int, int]
"""The number of replicates at each budget of one method. It is 0 at one that proved too small for the set-up."""
Chosen = dict[str, dict[str, Runs]]
"""By problem and then by method."""

FIRST_ROUND: Runs = {1000: 1}
"""One short run, since nothing is yet known of how long a gradient takes."""
LEAST_BUDGET = 125
"""Less pays for no warm-up."""
MOST_GROWTH = 4
"""A cost is interpolated between two budgets, so they lie no further apart than this."""
OVERSHOOT = 1.25
"""The next budget aims past the goal, since one that falls just short costs another round."""
LEAST_RUNS = 4
"""Fewer give no useful interval."""
WINNER_RUNS = 16
"""Even a clear winner gets so many, in case one run in ten sticks or diverges."""
FAR_BEHIND = 4.0
"""A method drops out if, at its present rate, the goal would cost it this many times the leader's price."""
FAIR_TRIAL = 2.0
"""But first it has a run that costs this many times the leader's. Until its warm-up has learnt a metric, a method that
is only half as fast can look a thousand times slower."""
SETTLED_BUDGET = 16_000
"""On the way to the goal, a failed test counts from this budget on. Below it, a warm-up was often just too short."""
ROUND_SHARE = 0.5
"""Of the time that is left. The most promising method alone may take it all."""
LAGGARD_SHARE = 0.1
"""Of the time that is left, for the next runs of one method that is far behind or cannot win."""
USUAL_PACE = 1e-6
"""The seconds that a gradient is taken to cost until some run has spent its budget."""
LEAST_MARGINAL = 0.25
"""More gradients are taken to cost at least this share of a run's mean pace. The rest may have been its set-up."""


@dataclass(frozen=True)
class Entrant:
    """How one method stands on one problem."""

    price: Price
    """Of the goal."""
    shortfall: float
    """Its b² at the largest budget, over the goal. It is NaN if it has none there."""
    exact: bool = True
    doubt: str = ""
    """The test that its chains fail."""

    @classmethod
    def of(cls, curve: Curve, score: str, goal: float) -> Entrant:
        price = curve.price_of_goal(score, goal)
        last = price.curve.points[-1]
        return cls(price, last.rmse**2 / goal if last.ranked else math.nan)

    @property
    def method(self) -> str:
        return self.price.curve.method

    @property
    def last(self) -> Point:
        return self.price.curve.points[-1]

    @property
    def fails(self) -> bool:
        return bool(self.doubt) and (self.price.point is not None or self.last.budget >= SETTLED_BUDGET)

    @property
    def can_win(self) -> bool:
        return self.exact and not self.fails

    @property
    def hopeless(self) -> bool:
        """No budget can give it a better score: it ends by itself, fails, or has nothing that can be judged."""
        if self.last.status == "ok":
            return self.price.curve.direct or not self.last.ranked
        return self.last.status in ("failed", "timeout") and self.last.mostly_missing

    def outlook(self, currency: Currency) -> float:
        """What the goal costs it. Short of the goal, that is if b² falls as 1 / cost; and with no b², infinite."""
        cost = amount(self.price, currency).value
        if not self.price.point:
            cost += cost * (self.shortfall - 1) * (self._marginal_share() if currency == "seconds" else 1)
        return math.inf if math.isnan(cost) else cost

    def _marginal_share(self) -> float:
        """The seconds of its latest gradients over those of all, so that a library's start-up is not multiplied."""
        *earlier, last = self.price.curve.ranked or [self.last]
        if not earlier or not last.gradients > earlier[-1].gradients:
            return LEAST_MARGINAL
        pace = (last.seconds - earlier[-1].seconds) / (last.gradients - earlier[-1].gradients)
        return min(max(pace * last.gradients / last.seconds, LEAST_MARGINAL), 1.0)


@dataclass(frozen=True)
class Step:
    """More runs for one method."""

    method: str
    runs: Runs
    """All its runs, with the new ones."""
    laggard: bool = False


@dataclass(frozen=True)
class Standings:
    """One problem after a round."""

    entrants: Sequence[Entrant]
    runs: Mapping[str, Runs]
    """Of the methods that may still be given more."""
    seconds: Mapping[tuple[str, int], float]
    """How long a replicate of a method at a budget takes its worker."""
    most_runs: int
    currencies: Sequence[Currency]
    """A method that keeps up in any of these stays in."""

    def next_round(self, seconds_left: float) -> list[Step]:
        """Budgets are settled before replicates are added, which a leader that is then overtaken would waste."""
        entrants = [each for each in self.entrants if each.method in self.runs]
        entrants.sort(key=lambda each: (not each.can_win, each.outlook("seconds")))
        for options in (self._other_budgets, self._more_replicates):
            if steps := self._affordable([list(options(each)) for each in entrants], seconds_left):
                return steps
        return []

    def front_runner(self, currency: Currency) -> Entrant | None:
        """The cheapest that has reached the goal and can win. Until there is one, the one that looks best."""
        arrived = [each for each in self.entrants if each.price.point and each.can_win]
        on_the_way = [each for each in self.entrants if each.exact and each.shortfall > 1 and not each.hopeless]
        sound = [each for each in on_the_way if each.can_win]
        return min(arrived or sound or on_the_way, key=lambda each: each.outlook(currency), default=None)

    def _other_budgets(self, entrant: Entrant) -> Iterator[Step]:
        """The steps that would bring the goal between two of its budgets, the best first."""
        runs, least = self.runs[entrant.method], min(LEAST_RUNS, self.most_runs)
        behind = not any(self._keeps_up(entrant, currency) for currency in self.currencies)
        laggard = behind or not entrant.exact
        # A lone first run may have been slowed by cold caches, so nothing is concluded from it.
        if lone := [point.budget for point in entrant.price.curve.ranked if runs[point.budget] < least]:
            yield Step(entrant.method, runs | dict.fromkeys(lone, least), laggard)
        elif entrant.price.point:
            if entrant.price.bound and entrant.price.point.budget == min(runs) > LEAST_BUDGET:
                yield Step(entrant.method, runs | {max(min(runs) // MOST_GROWTH, LEAST_BUDGET): least})
        elif not entrant.hopeless:
            wanted = self._growth_for_a_trial(entrant) if behind else entrant.shortfall * OVERSHOOT
            growths = [] if wanted <= 1 else [2] if wanted <= 2 else [MOST_GROWTH, 2]
            count = 1 if entrant.last.status == "skipped" else least
            yield from (Step(entrant.method, runs | {max(runs) * growth: count}, laggard) for growth in growths)

    def _keeps_up(self, entrant: Entrant, currency: Currency) -> bool:
        """Failing a test is being behind, unless all fail. It may pass after the longer warm-up of its trial."""
        if (front := self.front_runner(currency)) is None:
            return True
        if entrant.fails and front.can_win:
            return False
        return entrant.outlook(currency) <= FAR_BEHIND * front.outlook(currency)

    def _growth_for_a_trial(self, entrant: Entrant) -> float:
        """One that has no score yet, as for want of a budget that pays for its set-up, is waited for longer."""
        share = FAR_BEHIND if math.isnan(entrant.shortfall) else FAIR_TRIAL
        budget = entrant.last.budget
        costs = {"gradients": budget, "seconds": np.fmax(entrant.last.seconds, budget * self._least_pace())}
        fronts = {currency: front for currency in self.currencies if (front := self.front_runner(currency))}
        return max(share * amount(front.price, currency).value / costs[currency] for currency, front in fronts.items())

    def _more_replicates(self, entrant: Entrant) -> Iterator[Step]:
        """Twice the runs for a leader, at the budgets on which its price rests."""
        prices = [each.price for each in self.entrants if each.can_win]
        groups = [group for currency in self.currencies if entrant.price in (group := leaders(prices, currency))]
        if groups and entrant.price.point:
            most = self.most_runs if max(map(len, groups)) > 1 else min(WINNER_RUNS, self.most_runs)
            runs, budgets = self.runs[entrant.method], [point.budget for point in entrant.price.curve.ranked]
            near = budgets[max(budgets.index(entrant.price.point.budget) - 1, 0) :]
            if more := {budget: min(2 * runs[budget], most) for budget in near if runs[budget] < most}:
                yield Step(entrant.method, runs | more)

    def _affordable(self, options: Sequence[Sequence[Step]], seconds_left: float) -> list[Step]:
        """For each method in turn, the first of its steps for which there is time."""
        taken: list[Step] = []
        spare = ROUND_SHARE * seconds_left
        for steps in options:
            for step in steps:
                room = min(spare, LAGGARD_SHARE * seconds_left) if step.laggard else spare if taken else seconds_left
                if (seconds := self._seconds(step)) <= room:
                    taken.append(step)
                    spare -= seconds
                    break
        return taken

    def _seconds(self, step: Step) -> float:
        before, total = self.runs[step.method], 0.0
        for budget, count in step.runs.items():
            nearest = min(filter(before.get, before), key=lambda tried: abs(tried - budget))
            each = self.seconds[step.method, nearest] * max(budget / nearest, 1)
            total += (count - before.get(budget, 0)) * max(each, budget * self._least_pace())
        return total

    def _least_pace(self) -> float:
        """The fewest seconds that a gradient has taken. It stands in for the pace of runs that ended early."""
        points = (point for each in self.entrants for point in each.price.curve.points)
        return min((point.seconds / point.gradients for point in points if point.gradients > 0), default=USUAL_PACE)


@dataclass(frozen=True)
class Sizing:
    """The rounds of one study."""

    judge: Callable[[pd.DataFrame], Mapping[str, Sequence[Entrant]]]
    """From some rows to the entrants of each problem."""
    max_seconds: float
    """For each problem's runs together."""
    most_runs: int
    currencies: Sequence[Currency]

    def rounds(self, fixed: Chosen, fresh: Chosen, stored: Callable[[], pd.DataFrame]) -> Iterator[tuple[Chosen, str]]:
        """Each round's budgets, and a remark on it. `fresh` is the first round of the methods that are not `fixed`."""
        chosen = {problem: fixed.get(problem, {}) | fresh.get(problem, {}) for problem in fixed | fresh}
        changed = {problem: list(chosen[problem]) for problem in fresh}
        entrants: dict[str, dict[str, Entrant]] = {problem: {} for problem in fresh}
        remark = "a first run of each method"
        while changed:
            yield _to_run(chosen), remark
            by_problem = dict(iter(stored().groupby("problem")))
            for problem, methods in list(changed.items()):
                rows = by_problem[problem]
                # The other methods' rows are as they were, and judging them again would take most of a short round.
                news = rows[rows["method"].isin(methods) | rows["method"].isna()]
                entrants[problem] |= {each.method: each for each in self.judge(news)[problem]}
                sized = rows[~rows["method"].isin(list(fixed.get(problem, ())))]
                standings = self._standings(list(entrants[problem].values()), chosen[problem], sized)
                steps = standings.next_round(self.max_seconds - _seconds_spent(sized))
                chosen[problem] |= {step.method: dict(sorted(step.runs.items())) for step in steps}
                for name in fresh[problem]:
                    chosen[problem][name] = _paid_for(chosen[problem][name], entrants[problem][name])
                changed[problem] = [step.method for step in steps]
            changed = {problem: methods for problem, methods in changed.items() if methods}
            remark = _remark(changed, len(fresh))
        if fresh:
            yield _to_run(chosen), ""

    def _standings(self, entrants: Sequence[Entrant], runs: Mapping[str, Runs], rows: pd.DataFrame) -> Standings:
        times = rows.groupby(["method", "budget", "dataset"])["worker_seconds"].median()
        seconds = times.groupby(["method", "budget"]).sum().to_dict()
        # A method that does not fit the problem was never started, and so took no time.
        started = {method: runs[method] for (method, _), taken in seconds.items() if taken > 0}
        return Standings(entrants, started, seconds, self.most_runs, self.currencies)


def _paid_for(runs: Runs, entrant: Entrant) -> Runs:
    """Give up the budgets that were too small. They were the search's guesses, and no finding of the study."""
    skipped = max((point.budget for point in entrant.price.curve.points if point.status == "skipped"), default=0)
    return {budget: count * (budget > skipped or budget == max(runs)) for budget, count in runs.items()}


def _to_run(chosen: Chosen) -> Chosen:
    return {
        problem: {method: {budget: n for budget, n in runs.items() if n} for method, runs in methods.items()}
        for problem, methods in chosen.items()
    }


def _seconds_spent(rows: pd.DataFrame) -> float:
    """A reference counts only if it was held to a time itself. A slow one could leave none for the methods."""
    counted = rows.reindex(columns=["method", "max_seconds"]).notna().any(axis=1)
    return float(rows.loc[counted, "worker_seconds"].sum())


def _remark(changed: Mapping[str, Sequence[str]], problems: int) -> str:
    if problems > 1:
        return f"{len(changed)} of {problems} problems are still open"
    return listed([method for methods in changed.values() for method in methods])
