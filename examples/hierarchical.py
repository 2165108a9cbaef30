"""From a DataFrame of simulated deliveries to a fit, a prediction, a comparison and a report."""

from pathlib import Path

import numpy as np
import pandas as pd

import stanchion as st

HERE = Path(__file__).parent
DELAYS = {"Airport": 31, "Docks": 26, "Hillside": 19, "Market": 14, "Old Town": 24, "Riverside": 17}

rng = np.random.default_rng(1)
deliveries = pd.DataFrame({"depot": rng.choice(list(DELAYS), 150), "distance": rng.uniform(1, 12, 150)})
deliveries["minutes"] = deliveries["depot"].map(DELAYS) + 2.5 * deliveries["distance"] + rng.normal(0, 4, 150)

# Columns bind by name. N, J and the depots' codes follow from the table.
fit = st.Model(HERE / "hierarchical.stan", engine="embedded").sample(deliveries, seed=1)
print(fit)

orders = pd.DataFrame({"depot": ["Market", "Airport"], "distance": [3.0, 10.0]})
print("\nMinutes for two new orders:")
print(orders.join(fit.predict(orders).summary("minutes_rep").reset_index(drop=True)).round(1))

pooled = st.Model(HERE / "pooled.stan", engine="embedded").sample(deliveries, seed=1)
print("\nDo the depots matter? Higher elpd predicts better.")
print(st.compare({"by depot": fit, "pooled": pooled})[["elpd", "elpd_diff", "dse"]].round(1))

fit.plot.forest("delay").savefig("deliveries-depots.png")
fit.plot.predictive_check().savefig("deliveries-check.png")
fit.report("deliveries.html")
fit.save("deliveries.nc")
print("\nWrote deliveries-depots.png, deliveries-check.png, deliveries.html and deliveries.nc.")
