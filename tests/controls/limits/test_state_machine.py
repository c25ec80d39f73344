"""The real pipeline and store against a list of charges, through random histories that replay from a seed."""

import random
from datetime import UTC, datetime

import pytest

from sayso import BudgetExceeded, Usage, report_usage
from sayso._controls.limits.standing import standing
from sayso._store import record

pytestmark = pytest.mark.both_stores

#: Per, amount and window. The first two share their meters.
LIMITS = [("user", 60, 10), ("user", 200, 100), ("global", 330, 70), ("global", 10**6, None)]


class Model:
    def __init__(self, clock):
        self.clock, self.charges = clock, []

    def used(self, per, window, user):
        return sum(
            charge["amount"]
            for charge in self.charges
            if (per == "global" or charge["user"] == user)
            and (window is None or charge["at"] + window > self.clock.now)
        )

    def fits(self, user, amount):
        return all(self.used(per, window, user) + amount <= most for per, most, window in LIMITS)

    def charge(self, user, amount):
        self.charges.append({"user": user, "amount": amount, "at": self.clock.now})
        return self.charges[-1]

    def settle(self, charge, actual):
        if actual > charge["amount"]:
            self.charge(charge["user"], actual - charge["amount"])
        charge["amount"] = min(charge["amount"], actual)


@pytest.mark.parametrize("seed", range(3))
def test_reserve_dispatch_settle_release_and_expire_match_the_model(limited, clock, monkeypatch, seed):
    tables = [
        f'per = "{per}"\nsum.amount = {most}\n' + f'window = "{window}s"' * bool(window)
        for per, most, window in LIMITS
    ]
    guard = limited("".join(f"[[limit]]\n{table}\n" for table in tables))
    chance, model, flying, dead, refused = random.Random(seed), Model(clock), [], [], 0

    @guard.tool
    def pay(amount):
        actual = yield
        if actual is not None:
            report_usage(Usage(sums={"amount": actual}))

    def dispatch(user, amount):
        with guard.run(user=user):
            call = pay(amount)
        next(call)
        return call

    def fail(*args):
        raise BudgetExceeded("a later step of admission refuses", "", "", None)

    for _ in range(500):
        user, amount = chance.choice("abc"), chance.choice([1, 1, 1, 2, 3, 8, 30])
        (step,) = chance.choices(
            ["reserve", "settle", "release", "die", "expire", "prune"], [50, 30, 4, 3, 9, 1]
        )
        if step == "reserve" and model.fits(user, amount):
            flying.append((dispatch(user, amount), model.charge(user, amount)))
        elif step == "reserve":
            refused += 1
            with pytest.raises(BudgetExceeded):
                dispatch(user, amount)
        elif step == "release":
            with monkeypatch.context() as patch, pytest.raises(BudgetExceeded):
                patch.setattr(record, "open_call", fail)
                dispatch(user, amount)
        elif step == "settle" and flying:
            call, charge = flying.pop(chance.randrange(len(flying)))
            actual = chance.choice([None, 0, amount])
            with pytest.raises(StopIteration):
                call.send(actual)
            model.settle(charge, charge["amount"] if actual is None else actual)
        elif step == "die" and flying:
            dead.append(flying.pop())
        elif step == "expire":
            clock.now += chance.choice([0.5, 1, 1, 2, 5, 10, 60])
        elif step == "prune":
            guard.store.prune(datetime.fromtimestamp(clock.now - chance.choice([0, 150]), UTC))
        rows = guard.store._database.read(standing, guard._gateway.policy())
        assert {(row.window, row.key): row.used for row in rows if row.used} == {
            (window and f"{window}s", key): total
            for per, _, window in LIMITS
            for key in ("abc" if per == "user" else [None])
            if (total := model.used(per, window, key))
        }
    assert refused and dead
    for call, _ in flying + dead:
        call.close()


def test_a_backlog_that_has_left_the_window_never_refuses_a_call_that_fits(limited, clock):
    pay = limited('[[limit]]\nsum.amount = 201\nwindow = "1h"').tool(lambda amount: amount, name="pay")
    for _ in range(200):
        pay(1)
    clock.now += 1800
    pay(1)
    clock.now += 1800
    assert (pay(1), pay(199)) == (1, 199)
    with pytest.raises(BudgetExceeded, match="201 used"):
        pay(1)
