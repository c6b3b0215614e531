"""Learning with 200 bootstraps at 130 patients and 19 nodes, against pgmpy with its stock score, in CPU time.

python -m benchmarks.models.necrosis_speed [STOCK_BOOTSTRAPS]

With fewer than 200 stock bootstraps, the stock time is scaled up.
"""

import sys
import time

from models.necrosis.learning.structure import Structure
from tests.support.cohorts.necrosis_studies import open_study, stock_search

BOOTSTRAPS = 200


def main(stock_bootstraps: int = BOOTSTRAPS) -> None:
    sample = open_study(0, 130, "parents").everyone
    sample.learn("paper")  # loads the compiled score

    start = time.process_time()
    Structure.learn(sample, "paper", 0, BOOTSTRAPS)
    ours = time.process_time() - start

    start = time.process_time()
    for each in (sample, *(sample.resampled(0, draw) for draw in range(stock_bootstraps))):
        stock_search(each, each.allowed("paper"))
    stock = (time.process_time() - start) * (BOOTSTRAPS + 1) / (stock_bootstraps + 1)
    print("| Nodes | Ours, CPU-s | Stock pgmpy, CPU-s | Times as fast |\n|---|---|---|---|")
    print(f"| {len(sample.nodes)} | {ours:.2f} | {stock:.1f} | {stock / ours:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
