"""Is page B better than page A, with 95% probability? The answer is so close that 4,000 draws cannot tell."""

import pandas as pd
from scipy import stats

import stanchion as st

CODE = """
data {
  int<lower=1> N;
  array[N] int<lower=0> visits;
  array[N] int<lower=0> sales;
}
parameters {
  vector<lower=0, upper=1>[N] rate;
}
model {
  rate ~ beta(2, 18);
  sales ~ binomial(visits, rate);
}
generated quantities {
  real lift = rate[2] / rate[1] - 1;
}
"""
pages = pd.DataFrame({"visits": [1000, 1000], "sales": [120, 145]})
fit = st.Model.from_code(CODE, engine="embedded").sample(pages, coords={"N": ["A", "B"]}, seed=1)
print(fit)


def b_is_better(draws):
    return draws["rate[B]"] > draws["rate[A]"]


print("\nP(B is better), from the fit's draws:", fit.expect(b_is_better))
print("With the chains continued:           ", fit.expect(b_is_better, mcse=0.0002))

a, b = (stats.beta(2 + page.sales, 18 + page.visits - page.sales) for page in pages.itertuples())
print(f"Exactly: {b.expect(a.cdf):.4f}, just short of 0.95.")

fit.plot.density(exact={"rate": [a, b]}).savefig("ab-test.png")
print("Wrote ab-test.png: each rate under its exact density, and the lift.")
