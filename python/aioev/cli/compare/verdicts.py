"""What may be concluded from the results: who wins, whether to switch, and what is too slow."""

from collections.abc import Iterator, Sequence

from .metrics import Metric
from .ratios import SAME_WITHIN, Ratio
from .results import Results

SAME = f"the same, to within {SAME_WITHIN - 1:.0%}"


def is_clear(results: Results, risk: float) -> bool:
    """Whether more rounds would add nothing to the answer."""
    if results.has_errors:
        return True
    if results.slower_percent is not None:
        limit = 1 + results.slower_percent / 100
        costs = [cost for _, _, cost in slowdowns(results, risk)]
        return any(cost.low > limit for cost in costs) or all(cost.high <= limit for cost in costs)
    changes = (
        results.ratio(name, other, metric, risk)
        for metric in results.headlines
        for other in {results.names[0], ranking(results, metric)[0]}
        for name in results.names
    )
    return all(change.is_clear for change in changes if change)


def ranking(results: Results, metric: Metric) -> list[str]:
    return sorted(
        results.names, key=lambda name: results.mean(name, metric), reverse=metric.higher_is_better
    )


def listing(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def conclusions(results: Results) -> Iterator[str]:
    """For each main figure: does the best stand out from every other?"""
    if results.has_errors:
        yield "Some requests failed, so nothing is ranked. Rates count only successes."
    elif len(results.names) > 1:
        for metric in results.headlines:
            yield f"{metric.label}: {conclusion(results, metric)}."


def conclusion(results: Results, metric: Metric) -> str:
    best, *rest = ranking(results, metric)
    leads = {name: lead for name in rest if (lead := results.ratio(best, name, metric))}
    if len(leads) < len(rest):
        return "too small to compare"
    if results.rounds < 2:
        return "one run cannot tell a difference from the noise"
    level = {name: lead for name, lead in leads.items() if lead.within_noise}
    if not level:
        return f"{best} wins, at {leads[rest[0]]} the next best, {rest[0]}"
    names = listing([name for name in results.names if name == best or name in level])
    if all(lead.is_same for lead in level.values()):
        return f"{names} are {SAME}"
    return f"cannot tell {names} apart"


def answer(results: Results, name: str) -> tuple[str, str]:
    """Should the baseline give way to `name`? The answer as a word, and as a sentence."""
    if results.has_errors:
        return "cannot tell", "Cannot tell: some requests failed."
    if results.rounds < 2:
        return "cannot tell", "Cannot tell from one round."
    gains: list[str] = []
    losses: list[str] = []
    side_losses: list[str] = []  # In figures that do not decide.
    unclear: list[str] = []
    for metric in results.metrics:
        change = results.ratio(name, results.names[0], metric)
        if change is None or not change.is_clear:
            unclear += [metric.noun] * metric.headline
        elif not change.is_same:
            words = f"{change.value:.2f}x the {metric.noun}"
            if metric.headline:
                (gains if metric.improved(change) else losses).append(words)
            elif not metric.improved(change) and change.value > SAME_WITHIN:
                side_losses.append(words)
    if gains:
        word = "trade-off" if losses else "yes"
        price = f", but {listing(losses + side_losses)}" if losses or side_losses else ""
        rest = f" Cannot tell for {listing(unclear)}." if unclear else ""
        return word, f"{word.capitalize()}: {listing(gains)}{price}.{rest}"
    if losses:
        return "no", f"No: {listing(losses)}."
    if unclear:
        return "cannot tell", f"Cannot tell: the noise hides any difference in {listing(unclear)}."
    price = f", with {listing(side_losses)}" if side_losses else ""
    return "same", f"No need: it is {SAME}{price}."


def slowdowns(results: Results, risk: float | None = None) -> Iterator[tuple[str, Metric, Ratio]]:
    """The main figures against the baseline's, each turned so that above 1 is worse."""
    asked_for = {each.name for each in results.contenders if not each.optional}
    for name in results.names[1:]:
        for metric in results.headlines:
            pair = (results.names[0], name) if metric.higher_is_better else (name, results.names[0])
            if name in asked_for and (cost := results.ratio(*pair, metric, risk)):
                yield name, metric, cost


def check_limit(results: Results) -> tuple[bool, str]:
    """Whether `--fail-if-slower` passes, and why. In doubt the measured ratio decides."""
    assert results.slower_percent is not None
    limit, allowed = 1 + results.slower_percent / 100, f"{results.slower_percent:g}%"
    costs = list(slowdowns(results))
    if results.has_errors or not costs:
        cause = "some requests failed" if results.has_errors else "there are no figures"
        return False, f"Failed: the limit of {allowed} cannot be checked, as {cause}."
    over = [
        f"{name} is {cost.value - 1:.1%} worse than {results.names[0]} in {metric.noun}"
        for name, metric, cost in costs
        if cost.value > limit
    ]
    doubt = " The noise leaves this in doubt." * (not is_clear(results, results.stopping.risk))
    if over:
        return False, f"Failed: {listing(over)}; the limit is {allowed}.{doubt}"
    return True, f"Passed: nothing is more than {allowed} slower than {results.names[0]}.{doubt}"
