"""Write churn.csv and new_customers.csv: made-up customers, with ids and some missing values."""

from pathlib import Path

import numpy as np
import polars as pl

PLANS = {"monthly": 1.2, "yearly": -0.4, "two-year": -1.6}  # each plan's log-odds of leaving


def customers(n_rows: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    plan = random.choice(list(PLANS), n_rows, p=[0.5, 0.3, 0.2])
    months = random.integers(1, 73, n_rows)
    bill = random.uniform(20, 120, n_rows).round(2)
    calls = random.poisson(1.5, n_rows)
    log_odds = (
        np.vectorize(PLANS.get)(plan)
        + 0.7 * (calls - 2)
        + 0.07 * (bill - 70)
        + 9 * np.exp(-months / 22)
        - 3.6
    )
    return pl.DataFrame(
        {
            "customer": [f"C{number:04}" for number in range(1, n_rows + 1)],
            "plan": plan,
            "months": months,
            "monthly_bill": np.where(random.random(n_rows) < 0.02, np.nan, bill),
            "support_calls": calls,
            "region": random.choice(["north", "south", "east", "west"], n_rows),
            "churned": np.where(log_odds > random.logistic(size=n_rows), "yes", "no"),
        }
    ).fill_nan(None)


if __name__ == "__main__":
    table, folder = customers(610), Path(__file__).parent
    table.head(600).write_csv(folder / "churn.csv")
    table.tail(10).drop("churned").write_csv(folder / "new_customers.csv")
