"""Write docs/calibration.md from the counts that `studies.calibration` has stored."""

import collections
from pathlib import Path

from studies import calibration, cases, cases_designs, cases_held_out, cases_large

PAGE_PATH = Path(__file__).parents[1] / "docs" / "calibration.md"
PEER_CASES = (
    "linear, noise 0.3|10 covariates, noise 0.3|10 covariates, nonlinear|20 integer sites|"
    "60 clusters of 4, between|y gains 0.25 e1|10 covariates, 0.25 e1"
)

INTRODUCTION = f"""\
<!-- Written by `python -m studies.calibration_page`. -->
# Calibration of the conditional test

Rejection rates of `conditional_independence_test` at level 0.05, with default settings and 99
resamples. The [guide](tests.md) explains the test and its assumptions.

Unless a name says otherwise, n = 200, z and the noise are standard normal, and x and y each add
their own noise to the same trend in z. `studies/cases*.py` define every case. The 95% Monte Carlo
margin of a rate near 0.05 is ±0.014 for 1,000 data sets, ±0.019 for 500 and ±0.06 for 50, so the
largest of many rates is above 0.05 even for an exact test. Cases that read over 0.063 at 1,000 data
sets were extended along the same random stream, except the rough trends.

```sh
rm studies/calibration.csv        # or keep it, and extend it with --sets
python -m studies.calibration
python -m studies.calibration --only '^n = 5,000'
python -m studies.calibration --only '^n = 50,000' --sets 50  # or more; seconds each
for peer in KCI RCIT; do
  python -m studies.calibration --method $peer --sets 100 --only '^({PEER_CASES})$'
done
python -m studies.calibration_page
```
"""

NULL_SECTIONS = {
    "Many covariates, sites and repeated subjects": cases_designs.NULL,
    "Up to three covariates": cases.NULL,
    "Curved spaces": cases_designs.CURVED_NULL | cases_designs.EXTERNAL_NULL,
    "Held-out cases": cases_held_out.NULL,
    "Rough trends in several covariates": cases_designs.ROUGH_NULL | cases_large.ROUGH_NULL,
    "Large samples": cases_large.NULL,
    "Held-out large samples": cases_large.HELD_OUT_NULL,
}


def sum_results():
    """Return the summed counts by method and case."""
    totals = collections.defaultdict(collections.Counter)
    for row in calibration.read_results():
        totals[row["method"], row["case"]].update({f: row[f] for f in calibration.FIELDS[3:]})
    return dict(totals)


def format_rate(counts, field="global"):
    return f"{counts[field] / (counts['count'] - counts['refused']):.3f}"


def format_table(columns, rows):
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |\n" for line in lines
    )


def format_null_row(name, counts):
    rates = format_rate(counts), format_rate(counts, "family_wise")
    return [name, f"{counts['count']:,}", str(counts["refused"]), *rates]


def build_page(totals):
    """Return the page's Markdown."""
    ours = {name: counts for (method, name), counts in totals.items() if method == "default"}
    parts = [
        INTRODUCTION,
        "## Type I error\n\n"
        '"Global" is the rate of `pvalue`, and "Family-wise" that of the least of\n'
        "`adjusted_pvalues`. The held-out cases were written after the test's constants were\n"
        "fixed. The constants were chosen on most of the others: with other random numbers,\n"
        "except for the large samples.\n",
    ]
    columns, pooled, tables = ["Case", "Data sets", "Refused", "Global", "Family-wise"], [], []
    for title, names in NULL_SECTIONS.items():
        if present := [name for name in names if name in ours]:
            pooled.append(
                format_null_row(title, sum(map(ours.get, present), collections.Counter()))
            )
            rows = [format_null_row(name, ours[name]) for name in present]
            tables += [f"### {title}\n", format_table(columns, rows)]
    parts += [format_table(["Cases, pooled", *columns[1:]], pooled), *tables]

    rows = [
        [n, f"{ours[n]['count']:,}", format_rate(ours[n])] for n in calibration.POWER if n in ours
    ]
    parts.append("## Power\n\nThe rate of `pvalue` under dependence. e1 is the noise of x.\n")
    parts.append(format_table(["Case", "Data sets", "Power"], rows))

    rows = [
        [
            name + (" (power)" if name in calibration.POWER else " (null)"),
            *(
                f"{format_rate(totals[m, name])} ({totals[m, name]['count']:,})"
                for m in ("default", "KCI", "RCIT")
            ),
        ]
        for name in PEER_CASES.split("|")
        if all((method, name) in totals for method in ("default", "KCI", "RCIT"))
    ]
    parts.append(
        "## Beside KCI and RCIT\n\n"
        "Both are from causal-learn 0.1.4.8 with its defaults. Neither takes clusters,\n"
        "and both receive integer codes as numbers. The number of data sets is in parentheses.\n"
    )
    parts.append(format_table(["Case", "geojax", "KCI", "RCIT"], rows))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(sum_results()), encoding="utf-8")
